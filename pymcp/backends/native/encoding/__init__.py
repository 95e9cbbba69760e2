"""A `Model` to the arrays that the kernels read."""
