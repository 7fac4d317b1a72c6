"""The regressors and the kernel that `from_runs` fits. Both take arrays or tensors."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial.chebyshev import cheb2poly
from pytensor.graph import Variable

from pymc_mix.ope.correlation import FAMILIES, correlation, symbolic_correlation

DEGREE = 6
_CHEBYSHEV = np.array(
    [np.pad(cheb2poly(np.eye(k + 1)[k]), (0, DEGREE - k)) for k in range(2, DEGREE + 1)]
).T[..., None]  # by power and degree
_REACH = 1.0  # curves and warps hold this far from the centre, where the runs reach 1/2


def _library(*arrays: Any) -> Any:
    return pt if any(isinstance(array, Variable) for array in arrays) else np


def warped(u: Any, warps: np.ndarray) -> Any:
    """Stretch each input exponentially towards one end, and continue straight far beyond it."""
    xp, warps = _library(u), np.where(warps == 0, 1e-12, warps)
    inside = xp.clip(u, -_REACH, _REACH)
    rise = xp.expm1(warps * inside)
    return rise / warps + (1 + rise) * (u - inside)


@dataclass(frozen=True)
class Trend:
    """A constant, each input, and its Chebyshev polynomials."""

    centre: list[float]
    span: list[float]

    def __call__(self, X: Any) -> Any:
        xp, u = _library(X), (X - np.array(self.centre)) / np.array(self.span)
        x, curves = 2 * xp.clip(u, -_REACH, _REACH)[:, None, :], _CHEBYSHEV[-1]
        for coefficients in _CHEBYSHEV[-2::-1]:
            curves = curves * x + coefficients
        curves = curves.reshape((X.shape[0], (DEGREE - 1) * len(self.span)))
        return xp.concatenate([xp.ones_like(u[:, :1]), u, curves], axis=1)

    def write(self, count: int, width: int) -> dict[str, Any]:
        """Return its settings, for storing."""
        return asdict(self)


@dataclass(frozen=True)
class Kernel:
    """A product of one correlation for each input, after warping it."""

    centre: list[float]
    span: list[float]
    family: str
    rates: list[float]
    warps: list[float]
    variance: float = 1.0
    noise: float = 0.0  # added to the diagonal, within one set of points

    def __call__(self, X: Any, others: Any = None) -> Any:
        xp = _library(X, others)
        a, b = (self._scaled(x).T for x in (X, X if others is None else others))
        family = FAMILIES.index(self.family)
        if xp is np:
            matrix = self.variance * correlation(family, a.copy(), b.copy(), False)
        else:
            matrix = self.variance * symbolic_correlation(family, pt.as_tensor(a), pt.as_tensor(b))
        return matrix + self.noise * xp.eye(X.shape[0]) if others is None and self.noise else matrix

    def _scaled(self, X: Any) -> Any:
        u = (X - np.array(self.centre)) / np.array(self.span)
        return warped(u, np.array(self.warps)) * np.array(self.rates)

    def write(self, count: int, width: int) -> dict[str, Any]:
        """Return its settings, for storing."""
        return asdict(self)
