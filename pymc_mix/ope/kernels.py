"""The regressors and the kernel that `from_runs` fits. Both take arrays or tensors."""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

WAVES = 6  # cosines of each input, among the regressors
_BLOCK = 200_000  # entries of a temporary array


def _library(*arrays: Any) -> Any:
    return pt if any(isinstance(array, Variable) for array in arrays) else np


def correlation(family: str, d: Any) -> Any:
    """Return the product, over the first axis, of a correlation at distances d."""
    xp = _library(d)
    if family == "ExpQuad":
        return xp.exp(-(d * d).sum(0) / 6)
    # Far apart, the exponential is zero before the polynomial can overflow.
    log_polynomial = xp.log1p(d if family == "Matern32" else d * (1 + d / 3))
    return xp.exp((log_polynomial - d).sum(0))


def decay(family: str, d: np.ndarray) -> np.ndarray:
    """Return minus the derivative of the log of one factor of `correlation`, divided by d."""
    if family == "ExpQuad":
        return np.full_like(d, 1 / 3)
    return 1 / (1 + d) if family == "Matern32" else (1 + d) / (3 + d * (3 + d))


def warped(u: Any, warps: np.ndarray) -> Any:
    """Stretch [-1/2, 1/2] exponentially towards one end, and continue straight beyond it."""
    xp, warps = _library(u), np.where(warps == 0, 1e-12, warps)
    inside = xp.clip(u, -0.5, 0.5)
    rise = xp.expm1(warps * inside)
    return rise / warps + (1 + rise) * (u - inside)


class Trend(NamedTuple):
    """A constant, each input, and some cosines of each input."""

    centre: list[float]
    span: list[float]

    def __call__(self, X: Any) -> Any:
        xp, u = _library(X), (X - np.array(self.centre)) / np.array(self.span)
        waves = xp.cos((u + 0.5) @ np.kron(np.pi * np.arange(1, WAVES + 1), np.eye(len(self.span))))
        return xp.concatenate([xp.ones_like(u[:, :1]), u, waves], axis=1)

    def write(self, count: int, width: int) -> dict[str, Any]:
        """Return its settings, for storing."""
        return self._asdict()


class Kernel(NamedTuple):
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
        if xp is np:
            parts = np.array_split(a, min(len(X), a.size * b.shape[1] // _BLOCK + 1), axis=1)
            matrix = np.vstack([self._between(part, b) for part in parts])
        else:
            matrix = self._between(a, b)
        return matrix + self.noise * xp.eye(X.shape[0]) if others is None and self.noise else matrix

    def _scaled(self, X: Any) -> Any:
        u = (X - np.array(self.centre)) / np.array(self.span)
        return warped(u, np.array(self.warps)) * np.array(self.rates)

    def _between(self, a: Any, b: Any) -> Any:
        return self.variance * correlation(self.family, abs(a[:, :, None] - b[:, None, :]))

    def write(self, count: int, width: int) -> dict[str, Any]:
        """Return its settings, for storing."""
        return self._asdict()
