"""Tables of parameters, change points and segments."""
