from pymc_mix.bart.step import BARTStep
from pymc_mix.bart.weights import BARTWeights
