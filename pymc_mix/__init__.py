"""Uncertainty quantification for simulators, inside PyMC."""

from pymc_mix.bart.bart import BART
from pymc_mix.bart.check import check
from pymc_mix.bart.effects import partial_dependence, variable_importance
from pymc_mix.bart.step import BARTStep
from pymc_mix.bart.weights import BARTWeights
from pymc_mix.coverage import coverage_study
from pymc_mix.data import Data, set_data
from pymc_mix.local_gp.glue import glue
from pymc_mix.local_gp.gp import LocalGP
from pymc_mix.ope.averaging import predict_averaged
from pymc_mix.ope.distribution import OPE
from pymc_mix.ope.emulator import OuterProductEmulator
from pymc_mix.ope.nig import NIG
from pymc_mix.pde.expansions import KLExpansion, NodalExpansion, StepExpansion
from pymc_mix.pde.heat import Heat1D
from pymc_mix.plots.coverage import plot_coverage
from pymc_mix.plots.effects import plot_partial_dependence, plot_variable_importance
from pymc_mix.plots.emulation import plot_leave_one_out
from pymc_mix.plots.experts import plot_experts, plot_glued, plot_hyperparameters
from pymc_mix.plots.fields import plot_coefficients, plot_field
from pymc_mix.plots.mixing import plot_prediction, plot_residuals, plot_weights
from pymc_mix.plots.priors import plot_weight_prior
from pymc_mix.steps.metropolis import CWMH, MH
from pymc_mix.steps.pcn import PCN

__all__ = [
    "BART",
    "CWMH",
    "MH",
    "NIG",
    "OPE",
    "PCN",
    "BARTStep",
    "BARTWeights",
    "Data",
    "Heat1D",
    "KLExpansion",
    "LocalGP",
    "NodalExpansion",
    "OuterProductEmulator",
    "StepExpansion",
    "check",
    "coverage_study",
    "glue",
    "partial_dependence",
    "plot_coefficients",
    "plot_coverage",
    "plot_experts",
    "plot_field",
    "plot_glued",
    "plot_hyperparameters",
    "plot_leave_one_out",
    "plot_partial_dependence",
    "plot_prediction",
    "plot_residuals",
    "plot_variable_importance",
    "plot_weight_prior",
    "plot_weights",
    "predict_averaged",
    "set_data",
    "variable_importance",
]
__version__ = "0.3.0"
