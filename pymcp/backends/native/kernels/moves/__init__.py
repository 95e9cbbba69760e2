"""Markov transitions that leave the posterior invariant."""
