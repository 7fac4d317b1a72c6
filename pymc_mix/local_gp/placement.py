"""Placing and sizing experts from the data."""

import numpy as np
from scipy.spatial import KDTree

from pymc_mix.local_gp.layout import EARTH_RADIUS, Experts, Space

_CORE = 0.55  # share of an expert's points that need no other expert
_GRID = 2.0**24


def default_size(X: np.ndarray) -> int:
    """Return how many points an expert gets. Even a small data set gets several experts."""
    return int(np.clip(0.4 * len(X), 30, 64 if X.shape[1] == 1 else 128))


def first_space(X: np.ndarray, lonlat: list[int]) -> Space:
    """Return a space in which the data are about as wide along every input."""
    units = np.ptp(X, axis=0)
    if lonlat:
        globe = Space(np.ones(X.shape[1]), lonlat).embed(X, X[0])[:, -3:]
        units[lonlat] = np.ptp(globe, axis=0).max()
    return Space(np.where(units > 0, units, 1.0), lonlat)


def place(X: np.ndarray, space: Space, size: int, most: int | None = None) -> Experts:
    """Cover the points with balls that hold `size` each, or start on that with at `most` balls.

    Points are visited at random, and each that is not yet in the core of a ball gets its own.
    """
    # Rounding breaks a grid's ties in the same way in any units.
    points = np.round(space.embed(X, X.min(0)) * _GRID) / _GRID
    tree, size = KDTree(points, 32, balanced_tree=False), min(size, len(X))
    is_covered, chosen, radii = np.zeros(len(X), bool), [], []
    core = len(X) if size == len(X) else int(_CORE * size)
    for row in np.random.default_rng(0).permutation(len(X)).tolist():
        if is_covered[row]:
            continue
        distances, rows = tree.query(points[row], range(1, size + 1))
        if distances[core - 1] == distances[0]:  # a repeated location
            rows = tree.query_ball_point(points[row], 0.0)
            is_covered[rows] = True
        is_covered[rows[:core]] = True
        chosen.append(row)
        radii.append(distances[-1])
        if len(chosen) == most:
            break
    radius = np.array(radii)
    if size == len(X):
        radius = 1.5 * radius + (radius == 0)
    elif len(chosen) > 1:  # an expert at a repeated location must also see a neighbour
        radius = np.maximum(
            radius, KDTree(points[chosen]).query(points[chosen], 2)[0][:, 1] * (radius == 0)
        )
    if space.lonlat:  # from chords to arcs, stopping short of the far side
        diameter = 2 * EARTH_RADIUS / space.units[space.lonlat[0]]
        arcs = diameter * np.arcsin(np.minimum(radius / diameter, 0.99))
        radius = np.maximum(arcs, radius * (X.shape[1] > 2))
    radius = radius + 4 / _GRID * np.sqrt(X.shape[1])
    order = np.lexsort(X[chosen].T[::-1])
    return Experts(space, X[chosen][order], radius[order], radius[order])
