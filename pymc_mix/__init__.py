"""Uncertainty quantification for simulators, inside PyMC."""

from pymc_mix.bart.check import check
from pymc_mix.bart.step import BARTStep
from pymc_mix.bart.weights import BARTWeights
from pymc_mix.plots.mixing import plot_prediction, plot_residuals, plot_weights
from pymc_mix.plots.priors import plot_weight_prior

__all__ = [
    "BARTStep",
    "BARTWeights",
    "check",
    "plot_prediction",
    "plot_residuals",
    "plot_weight_prior",
    "plot_weights",
]
__version__ = "0.1.0"
