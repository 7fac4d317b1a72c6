"""The shape of one tree, and its prior (Chipman, George and McCulloch 1998).

A tree is an array of `NODE` records in preorder, so a split's left child is the next record and
the tree has ``tree[0].end`` nodes. ``var`` and ``cut`` define it; `link` derives the other fields.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_mix.jit import inner

LEAF = -1
MAX_TREE_NODES = 255

NODE = np.dtype(
    [
        ("var", np.int32),  # the input split on, or LEAF
        ("cut", np.int32),  # position on that input's grid of cuts
        ("parent", np.int32),  # -1 at the root
        ("end", np.int32),  # one past the last node of the subtree
        ("depth", np.int32),
        ("spent", np.int32),  # how many inputs have no cut left here
    ]
)


class TreePrior(NamedTuple):
    """A node splits with a probability set by its depth, at a cut uniform over those left to it.

    The input is drawn from `var_prob` or, once some input has run out of cuts, uniformly from
    the others. That keeps a Dirichlet prior on `var_prob` conjugate.
    """

    split_prob: np.ndarray  # (MAX_TREE_NODES,) by depth
    var_prob: np.ndarray  # (inputs,)
    n_cuts: int


@inner
def pick(count: int) -> int:
    """Draw uniformly from ``range(count)``."""
    return int(np.random.random() * count)


@inner
def n_leaves(tree: np.ndarray, node: int) -> int:
    """Count the leaves at or under a node."""
    return (tree[node].end - node + 1) // 2


@inner
def cuts_left(tree: np.ndarray, node: int, var: int, n_cuts: int) -> tuple[int, int]:
    """Return the half-open range of cuts on `var` that the node's ancestors leave to it."""
    low, high = 0, n_cuts
    while node > 0:
        parent = tree[node].parent
        if tree[parent].var == var:
            if node == parent + 1:
                high = min(high, tree[parent].cut)
            else:
                low = max(low, tree[parent].cut + 1)
        node = parent
    return low, high


@inner
def _attach(tree: np.ndarray, node: int, parent: int, n_cuts: int) -> None:
    tree[node].parent = parent
    if parent < 0:
        tree[node].depth = tree[node].spent = 0
    else:
        low, high = cuts_left(tree, node, tree[parent].var, n_cuts)
        tree[node].depth = tree[parent].depth + 1
        tree[node].spent = tree[parent].spent + (low >= high)


@inner
def _close(tree: np.ndarray, node: int) -> int:
    """End the subtrees that end at this node; return the next node's parent, or -1 if none."""
    if tree[node].var != LEAF:
        return node
    end = tree[node].end = node + 1
    while node > 0 and node != tree[node].parent + 1:
        node = tree[node].parent
        tree[node].end = end
    return tree[node].parent


@inner
def link(tree: np.ndarray, n_cuts: int) -> None:
    """Derive every other field from ``var`` and ``cut``."""
    parent = -1
    for node in range(len(tree)):
        _attach(tree, node, parent, n_cuts)
        parent = _close(tree, node)
        if parent < 0:
            break


@inner
def copy_nodes(source: np.ndarray, start: int, stop: int, target: np.ndarray, at: int) -> int:
    """Copy ``source[start:stop]`` to position `at`, and return the position after the copy."""
    for node in range(start, stop):
        target[at + node - start] = source[node]
    return at + stop - start


@inner
def split_probability(tree: np.ndarray, node: int, prior: TreePrior) -> float:
    """Return the prior probability that the node is a split."""
    return prior.split_prob[tree[node].depth] if tree[node].spent < len(prior.var_prob) else 0.0


@inner
def draw_rule(tree: np.ndarray, node: int, prior: TreePrior) -> None:
    """Draw the input and the cut of a node that can split from their prior."""
    n_inputs = len(prior.var_prob)
    while True:
        if tree[node].spent:
            var = pick(n_inputs)
        else:
            var, rest = 0, np.random.random()
            while var < n_inputs - 1 and rest >= prior.var_prob[var]:
                rest -= prior.var_prob[var]
                var += 1
        low, high = cuts_left(tree, node, var, prior.n_cuts)
        if low < high:
            tree[node].var = var
            tree[node].cut = low + pick(high - low)
            return


@inner
def rule_probability(tree: np.ndarray, node: int, prior: TreePrior) -> float:
    """Return the probability that `draw_rule` gives this node's input and cut."""
    var, spent = tree[node].var, tree[node].spent
    low, high = cuts_left(tree, node, var, prior.n_cuts)
    if not low <= tree[node].cut < high:
        return 0.0
    return (1 / (len(prior.var_prob) - spent) if spent else prior.var_prob[var]) / (high - low)


@inner
def draw_tree(tree: np.ndarray, prior: TreePrior) -> bool:
    """Draw a linked tree from the prior. Return False if it does not fit the array."""
    parent = -1
    for node in range(len(tree)):
        _attach(tree, node, parent, prior.n_cuts)
        tree[node].var = LEAF
        if np.random.random() < split_probability(tree, node, prior):
            draw_rule(tree, node, prior)
        parent = _close(tree, node)
        if parent < 0:
            return True
    return False


@inner
def log_prior(tree: np.ndarray, prior: TreePrior) -> float:
    """Return the log probability that `draw_tree` gives this linked tree."""
    total = 0.0
    for node in range(tree[0].end):
        split = split_probability(tree, node, prior)
        is_leaf = tree[node].var == LEAF
        total += math.log(1 - split if is_leaf else split * rule_probability(tree, node, prior))
    return total
