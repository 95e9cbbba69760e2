"""Formulas, data and priors to one `CompiledModel`."""
