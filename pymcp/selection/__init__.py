"""`select`: the posterior over the number and locations of change points."""
