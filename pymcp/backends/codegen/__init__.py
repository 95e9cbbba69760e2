"""What generated PyMC and JAGS code have in common."""
