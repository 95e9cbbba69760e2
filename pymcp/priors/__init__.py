"""Default and user-specified priors, and draws from the joint prior."""
