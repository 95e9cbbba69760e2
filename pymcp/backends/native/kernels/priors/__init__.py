"""The priors of scalars and of change-point locations, up to a constant.

`sampler` is any record with the fields `priors` (a `Priors`) and `expression_stack` (a float array
as long as `priors.program`). `values` is a vector in the order of `Model.scalar_names`.
"""
