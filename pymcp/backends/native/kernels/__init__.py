"""The compiled part of the sampler. Kernels allocate nothing and read the model as arrays."""
