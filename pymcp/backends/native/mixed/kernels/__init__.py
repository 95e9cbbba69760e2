"""The compiled unit: an interpreter for traced programs, and the loops that drive it."""
