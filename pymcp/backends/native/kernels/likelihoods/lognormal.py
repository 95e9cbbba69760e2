"""The lognormal likelihood: the normal one of log y. The encoder adds the Jacobian."""

from dataclasses import replace

from pymcp.backends.native.kernels.likelihoods import gaussian

LIKELIHOOD = replace(gaussian.LIKELIHOOD, is_log_scale=True)
