"""Fitting a kernel's hyperparameters to many outputs that share it, each with a scale of its own."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import OptimizeResult, minimize
from threadpoolctl import threadpool_limits

from pymc_mix.ope.kernels import WAVES, Trend, correlation, decay, warped

LEVEL = 4.0  # the constant regressor's variance, beside the kernel's 1
_LEAST_NUGGET = 1e-10
_WEIGHT = 2.0  # outputs are related, so together they count as this many
_TRIAL, _FULL = 12, 60  # iterations


class Settings(NamedTuple):
    """Hyperparameters, for inputs that span [-1/2, 1/2]."""

    family: str
    rates: np.ndarray
    warps: np.ndarray
    nugget: float
    variances: np.ndarray  # of the coefficients of `Trend`


class _Objective:
    """Minus the log posterior, of a vector with these parts.

    They are the log rates, the warps, and the log variances of each input's slope and of its
    waves; then the waves' rate of decay, and the log nugget.
    """

    def __init__(self, u: np.ndarray, Z: np.ndarray, is_plain: bool) -> None:
        (n, self.p), self.u, self.Z, self.is_plain = u.shape, u, Z, is_plain
        self.G = Trend([0.0] * self.p, [1.0] * self.p)(u)
        self.rows, self.columns = np.tril_indices(n, -1)
        self.log_orders = np.log(np.arange(1, WAVES + 1))[:, None]

    def settings(self, t: np.ndarray, family: str) -> Settings:
        log_rates, warps, slopes, waves = t[:-2].reshape(4, self.p)
        trends = np.exp(np.vstack([slopes, waves - t[-2] * self.log_orders])) * (not self.is_plain)
        nugget = np.exp(t[-1]) + _LEAST_NUGGET
        return Settings(family, np.exp(log_rates), warps, nugget, np.r_[LEVEL, trends.ravel()])

    def __call__(self, t: np.ndarray, family: str) -> tuple[float, np.ndarray]:
        (n, q), G, rows, columns = self.Z.shape, self.G, self.rows, self.columns
        _, rates, warps, nugget, variances = self.settings(t, family)
        v = (warped(self.u, warps) * rates).T.copy()
        gaps = v.take(rows, 1) - v.take(columns, 1)
        d = np.abs(gaps)
        K, pairs = (G * variances) @ G.T + (1 + nugget) * np.eye(n), correlation(family, d)
        K[rows, columns] += pairs
        lower, failed = lapack.dpotrf(K, lower=True)
        if failed:
            return 1e6, np.zeros(len(t))
        inverse = lapack.dpotri(lower, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        solved = inverse @ self.Z
        misfit = np.sum(solved * self.Z, 0)
        if not (misfit > 0).all():
            return 1e6, np.zeros(len(t))
        value = n / 2 * np.log(misfit).mean() + np.log(np.diag(lower)).sum()
        in_K = (inverse - n / q * (solved / misfit) @ solved.T) / 2
        # Pull each pair's share back to the warped coordinates of its two runs.
        pulls = gaps * decay(family, d) * (-2 * in_K[rows, columns] * pairs)
        in_v = np.array([np.bincount(rows, x, n) - np.bincount(columns, x, n) for x in pulls])
        bend = (warped(self.u, warps + 1e-5) - warped(self.u, warps - 1e-5)).T / 2e-5
        in_trends = (np.sum(in_K @ G * G, 0) * variances)[1:].reshape(-1, self.p)
        gradient = np.r_[
            np.sum(in_v * v, 1),
            np.sum(in_v * bend, 1) * rates,
            in_trends[0],
            in_trends[1:].sum(0),
            -np.sum(in_trends[1:] * self.log_orders),
            np.trace(in_K) * np.exp(t[-1]),
        ]
        penalty, slope = self._penalty(t, rates, n)
        weight = min(_WEIGHT, q)
        return weight * value + penalty, weight * gradient + slope

    def _penalty(self, t: np.ndarray, rates: np.ndarray, n: int) -> tuple[float, np.ndarray]:
        """Keep the rates from all vanishing or any exploding (Gu 2019), and the rest moderate."""
        centre, sd = self.start()[self.p :], np.r_[np.repeat([1.0, 4, 4], self.p), 2, 20]
        z, spacing = (t[self.p :] - centre) / sd, 0.3 * n ** (-1 / self.p)
        value = spacing * rates.sum() - 0.2 * np.log(rates.sum()) + z @ z / 2
        return value, np.r_[rates * (spacing - 0.2 / rates.sum()), z / sd]

    def start(self) -> np.ndarray:
        return np.r_[np.repeat([np.log(3 / self.p**0.5), 0, -1, -3], self.p), 4, -6]

    def bounds(self) -> list[tuple[float, float]]:
        warp = 0 if self.is_plain else 4
        limits = [(-9, 8), (-warp, warp), (-15, 5), (-15, 5)]
        return [limit for limit in limits for _ in range(self.p)] + [(0, 12), (-25, 5)]


def search(u: np.ndarray, Z: np.ndarray, is_plain: bool = False) -> Settings:
    """Fit columns Z at points u. A plain fit has no warps, and only a constant regressor."""
    objective = _Objective(u, Z, is_plain)

    def climb(family: str, start: np.ndarray, iterations: int) -> OptimizeResult:
        options = {"maxiter": iterations, "ftol": 1e-6, "maxcor": 30}
        return minimize(
            objective,
            start,
            (family,),
            "L-BFGS-B",
            True,
            bounds=objective.bounds(),
            options=options,
        )

    # NumPy and SciPy each bring a pool of threads, which stall each other on small matrices.
    with threadpool_limits(1):
        first = climb("Matern52", objective.start(), 2 * _TRIAL)
        families = ["Matern32", "Matern52", "ExpQuad"]
        trials = {family: climb(family, first.x, _TRIAL) for family in families}
        family = min(trials, key=lambda family: trials[family].fun)
        return objective.settings(climb(family, trials[family].x, _FULL).x, family)
