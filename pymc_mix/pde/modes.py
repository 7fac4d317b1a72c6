"""A rod of uniform diffusivity, whose sine modes decay one by one.

A few small matrix products are quicker than the tridiagonal solves of `diffusion`, and PyTensor
differentiates them to any order.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

MAX_MODES, MAX_ENTRIES = 200, 20_000_000  # beyond these, the solves are quicker or smaller
_DEAD = 40.0  # exp(-40) is below rounding


def decay_rates(n_nodes: int) -> np.ndarray:
    """Return the eigenvalues of the negated second difference, slowest first."""
    return (2 * np.sin(np.pi / 2 * np.arange(1, n_nodes + 1) / (n_nodes + 1))) ** 2


def surviving_modes(n_nodes: int, k: float) -> int:
    """Count the modes that still show beside the slowest, at conductance `k`."""
    rates = decay_rates(n_nodes)
    return int(np.sum(k * (rates - rates[0]) < _DEAD))


def sine_modes(n_nodes: int, n_modes: int) -> np.ndarray:
    """Return the first rows of the orthonormal sine transform."""
    turns = np.outer(np.arange(1, n_modes + 1), np.arange(1, n_nodes + 1)) / (n_nodes + 1)
    return np.sqrt(2 / (n_nodes + 1)) * np.sin(np.pi * turns)


def evolve(start: Variable, source: Variable, rates: Variable, steps: Variable | None) -> Variable:
    """Return a(1) where a' = source - rates a: exactly, or by Euler's `steps`."""
    if steps is None:
        return start * pt.exp(-rates) - source * pt.expm1(-rates) / rates
    kept = (1 - rates / steps) ** steps
    return start * kept + source * pt.where(rates < 1e-7, 1, (1 - kept) / rates)
