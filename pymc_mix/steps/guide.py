"""A second-order model of a solver's residuals, which bends proposals along a curved posterior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymc_mix.steps.gaussians import MOST_ENTRIES, Prior, Quadratic

_MOST_DIRECTIONS, _MOST_RESIDUALS = 32, 64
_FAINT = 0.01  # effect on a residual, in units of its noise


class Guide(NamedTuple):
    """What a `Quadratic` leaves out of the log likelihood, as a function of a = origin + rows z.

    That is strength (-|r|² / 2 - slope·a + bend·a² / 2), where each residual is
    r = constant + linear·a + aᵀ quadratic a.
    """

    origin: np.ndarray  # (m,)
    rows: np.ndarray  # (m, size)
    strength: float
    slope: np.ndarray  # (m,)
    bend: np.ndarray  # (m,)
    constant: np.ndarray  # (k,)
    linear: np.ndarray  # (k, m)
    quadratic: np.ndarray  # (k m, m): k symmetric matrices

    def under(self, old: Prior, new: Prior) -> "Guide":
        """Return the same function of x, in the z of another prior."""
        origin = self.origin + self.rows @ old.whiten(new.mean)
        return self._replace(origin=origin, rows=new.carry(self.rows, old))

    def whitened(self, fit: Quadratic, strength: float) -> "Guide":
        """Return it as a function of u, in which the reference of `fit` is standard Normal."""
        origin, rows = self.origin + self.rows @ fit.centre(), fit.stretch(self.rows, -0.5)
        return self._replace(origin=origin, rows=np.ascontiguousarray(rows), strength=strength)


def learn_guide(
    residuals: Callable[[np.ndarray], np.ndarray],
    n_residuals: int,
    fit: Quadratic,
    rng: np.random.Generator,
) -> Guide | None:
    """Regress the residuals at draws from the reference, if it has few enough directions."""
    rank, size, centre = len(fit.curvature), len(fit.anchor), fit.centre()
    m = min(size, _MOST_DIRECTIONS, 3 * rank + 2)
    upper = np.triu_indices(m)
    terms = 1 + m + len(upper[0])
    count = 2 * terms + 20
    if not 0 < rank <= m or not 0 < count * n_residuals <= MOST_ENTRIES:
        return None
    # Directions that the data do not inform can still bend the others, so some are added.
    basis = np.linalg.qr(np.vstack([fit.directions, np.eye(m - rank, size)]).T)[0].T
    curvature = np.pad(fit.curvature, (0, m - rank))
    sd = (1 + curvature) ** -0.5
    rows, a, values = basis / sd[:, None], np.empty((count, m)), np.empty((count, n_residuals))
    for i in range(count):
        offset = fit.stretch(rng.standard_normal(size), -0.5)
        a[i], values[i] = rows @ offset, residuals(centre + offset)
    works = np.isfinite(values).all(1)
    if works.sum() < 1.5 * terms:
        return None
    design = np.column_stack([np.ones(count), a, a[:, upper[0]] * a[:, upper[1]]])
    weights = np.linalg.lstsq(design[works], values[works])[0]
    _, effects, mixtures = np.linalg.svd(weights[1:], full_matrices=False)
    weights = mixtures[effects > _FAINT][:_MOST_RESIDUALS] @ weights.T
    quadratic = np.zeros((len(weights), m, m))
    quadratic[:, *upper] = weights[:, 1 + m :] / 2
    return Guide(
        origin=-rows @ centre,
        rows=rows,
        strength=1.0,
        slope=sd * (basis @ centre),  # at the reference's mode, the stand-in balances the prior
        bend=curvature * sd**2,
        constant=weights[:, 0].copy(),
        linear=weights[:, 1 : 1 + m].copy(),
        quadratic=(quadratic + quadratic.mT).reshape(-1, m),
    )
