"""The intermediate representation. It imports no backend, no pandas and no Lark."""
