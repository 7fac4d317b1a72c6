"""Sums of trees: the prior, the sampler, the stored form, and their ties to PyMC."""

from pymc.step_methods import STEP_METHODS

from pymc_mix.bart.step import BARTStep

STEP_METHODS.append(BARTStep)  # here, so that no forest can be made or unpickled without it
