"""How a split shares rows between its children, in sampling and in prediction alike."""

import numpy as np

from pymc_mix.jit import inner


@inner
def _logistic(z: float) -> float:
    """Return 1 / (1 + exp(-z)) to 1e-13. Unlike a call to ``exp``, this vectorises."""
    t = (-40.0 if z < -40.0 else 40.0 if z > 40.0 else z) * (1 / 64)
    # exp(t) is (even + odd) / (even - odd), its Padé approximant of order 6.
    s = t * t
    even = 1 + s * (5 / 44 + s * (1 / 792 + s * (1 / 665280)))
    odd = t * (1 / 2 + s * (1 / 66 + s * (1 / 15840)))
    up, down = even + odd, even - odd
    for _ in range(6):
        up *= up
        down *= down
    return up / (up + down)


@inner
def split_rows(
    right: np.ndarray, left: np.ndarray, x: np.ndarray, cut: float, width: float
) -> None:
    """Share out a node's memberships, which arrive in `right`. A hard split has zero width."""
    if width > 0:
        slope = 1 / width
        for row in range(len(x)):
            total = right[row]
            right[row] = total * _logistic((x[row] - cut) * slope)
            left[row] = total - right[row]
    else:
        for row in range(len(x)):
            total = right[row]
            right[row] = total * (x[row] >= cut)
            left[row] = total - right[row]
