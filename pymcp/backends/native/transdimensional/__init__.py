"""A sampler over the number and locations of change points. See docs/selection.md."""
