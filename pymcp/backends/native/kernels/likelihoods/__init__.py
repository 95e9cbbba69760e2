"""Row log-likelihoods and their derivatives, in one module per family.

Log-likelihoods are exact. Gradients and expected curvatures, with respect to the linear
predictors, only shape proposals, so they may be approximate.
"""
