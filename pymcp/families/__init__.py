"""Response distributions, links and response additions."""
