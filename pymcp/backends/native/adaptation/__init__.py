"""Proposal tuning from warm-up draws."""
