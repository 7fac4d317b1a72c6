"""Orthonormal coordinates for a tree's leaves.

Each split, in preorder, has one contrast: its left leaves against its right ones. The last
coordinate is the level, common to all leaves. Independent leaves have independent coordinates, so
the prior stays simple, and a tree that leaves the level to the intercept has one column fewer.
"""

import math

import numpy as np

from pymc_mix.bart.tree import LEAF, n_leaves
from pymc_mix.jit import inner


@inner
def contrast(tree: np.ndarray, split: int) -> tuple[float, float]:
    """Return the value of a split's contrast on its left leaves and on its right ones."""
    left = n_leaves(tree, split + 1)
    right = n_leaves(tree, split) - left
    norm = 1 / math.sqrt(left * right * (left + right))
    return -right * norm, left * norm


@inner
def leaf_loadings(tree: np.ndarray, leaf: int, out: np.ndarray) -> None:
    """Write how much of each coordinate goes into one leaf."""
    j = 0
    for node in range(tree[0].end):
        if tree[node].var != LEAF:
            out[j] = 0.0
            if node < leaf < tree[node].end:
                on_left, on_right = contrast(tree, node)
                out[j] = on_left if leaf < tree[node + 1].end else on_right
            j += 1
    out[j] = 1 / math.sqrt(j + 1)
