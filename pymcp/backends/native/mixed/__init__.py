"""The sampler for Gaussian models with groups or many-level factors (docs/mixed-sampler.md)."""
