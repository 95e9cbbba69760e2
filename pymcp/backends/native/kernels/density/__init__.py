"""Linear predictors, the log prior and the log posterior."""
