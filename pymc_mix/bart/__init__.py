"""Sums of trees: the prior, the sampler, the stored form, and their ties to PyMC."""
