"""Loops that the kernels of several methods share."""

import numpy as np

from pymc_mix.jit import vectorised


@vectorised
def dot(a: np.ndarray, b: np.ndarray, length: int) -> float:
    """Return the dot product of the first `length` entries."""
    total = 0.0
    for i in range(length):
        total += a[i] * b[i]
    return total
