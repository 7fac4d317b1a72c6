"""A forest as a linear regression: given the trees' shapes, the mean is linear in the leaves."""

import math

import numpy as np

from pymc_mix.bart.contrasts import contrast, leaf_loadings
from pymc_mix.bart.gates import split_rows
from pymc_mix.bart.regression import clear, copy, dot
from pymc_mix.bart.state import Sampler, Settings
from pymc_mix.bart.tree import LEAF, n_leaves
from pymc_mix.jit import inner

INVALID = -1


@inner
def axis_scale(log_scale: np.ndarray, axis: int) -> float:
    """Return the prior sd of a leaf along one axis."""
    return math.exp(log_scale[min(axis, 1)])


@inner
def n_coordinates(tree: np.ndarray, settings: Settings) -> int:
    """Count a tree's contrasts, and its level unless the intercept stands for that."""
    return n_leaves(tree, 0) - (settings.intercept_sd > 0)


@inner
def weigh(s: Sampler, target: np.ndarray, design: np.ndarray, sd: np.ndarray) -> float:
    """Set the likelihood to ``target ~ N(sum(design * w), sd)``; return its log normaliser."""
    rows, K = s.rows, len(design)
    total = 0.0
    for i in range(len(target)):
        rest = target[i]
        for k in range(K):
            rest -= design[k, i] * rows.base[k, i]
            rows.intercept_design[k, i] = design[k, i] * rows.gain[k, i] / sd[i]
        rows.target[i] = rest / sd[i]
        total -= math.log(sd[i])
    for axis in range(K):
        scale = axis_scale(s.forest.log_scale, axis)
        for i in range(len(target)):
            rows.design[axis, i] = 0.0
            for k in range(K):
                rows.design[axis, i] += (
                    scale * s.settings.axes[axis, k] * rows.intercept_design[k, i]
                )
    for k in range(K):
        for i in range(len(target)):
            rows.intercept_design[k, i] *= s.settings.intercept_sd
    return total


@inner
def write_intercept(s: Sampler) -> int:
    """Write the intercept as the first columns, and return how many there are."""
    K = len(s.rows.design)
    for k in range(K):
        copy(s.rows.intercept_design[k], s.fit.columns[k], s.fit.n)
    clear(s.fit.mean, 0, K)
    return K


@inner
def _add_leaf_mean(
    s: Sampler, tree: np.ndarray, leaf: int, members: np.ndarray, start: int
) -> None:
    """Centre a leaf on its rows' average precision weights over m."""
    tally, n, K = s.rows.tally, s.fit.n, len(s.rows.design)
    leaf_loadings(tree, leaf, s.loadings)
    count = dot(members, tally[0], n) * len(s.forest.trees)
    for k in range(K):
        mean = dot(members, tally[1 + k], n) / count
        for axis in range(K):
            along = mean * s.settings.axes[axis, k] / axis_scale(s.forest.log_scale, axis)
            for j in range(n_leaves(tree, 0)):
                s.fit.mean[start + j * K + axis] += s.loadings[j] * along


@inner
def write_tree(s: Sampler, tree: np.ndarray, bandwidth: float, start: int) -> int:
    """Write a tree's columns and their prior means from `start`.

    Return where they stop, or `INVALID` if a leaf has too few rows.
    """
    settings, design, columns, members = s.settings, s.rows.design, s.fit.columns, s.members
    n, K = s.fit.n, len(design)
    stop = start + K * n_coordinates(tree, settings)
    clear(s.fit.mean, start, stop)
    for i in range(n):
        members[0, i] = 1.0
    top, j = 0, start
    for node in range(tree[0].end):
        var, right = tree[node].var, members[top]
        if var == LEAF:
            if node > 0 and settings.hard and dot(right, s.rows.tally[0], n) < settings.min_leaf:
                return INVALID
            if settings.leaf_means:
                _add_leaf_mean(s, tree, node, right, start)
            top -= 1
            continue
        top += 1
        left, cut = members[top], settings.cuts[var, tree[node].cut]
        split_rows(right, left, s.rows.X[var], cut, bandwidth * settings.widths[var])
        on_left, on_right = contrast(tree, node)
        for axis in range(K):
            column, effect = columns[j + axis], design[axis]
            for i in range(n):
                column[i] = (on_left * left[i] + on_right * right[i]) * effect[i]
        j += K
    level = 1 / math.sqrt(n_leaves(tree, 0))
    for axis in range(stop - j):
        column, effect = columns[j + axis], design[axis]
        for i in range(n):
            column[i] = level * effect[i]
    return stop
