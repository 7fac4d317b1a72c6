"""A forest as one self-contained vector of floats: the stored format, described in docs/formats.md.

`N_PROBES` values for convergence checks come first. The rest is a ring, NaN except for one run
that starts at a random place. So every entry of the ring is NaN in some draws, and ArviZ spends no
time on it and raises no alarm about it. The run is a header, the intercept, and then each tree:
its bandwidth and its nodes in preorder, a split as (column, cut, width), a leaf as (-1, weights).
"""

import math

import numpy as np

from pymc_mix.bart.columns import axis_scale, n_coordinates
from pymc_mix.bart.contrasts import leaf_loadings
from pymc_mix.bart.prior import ForestPrior
from pymc_mix.bart.state import Sampler
from pymc_mix.bart.tree import LEAF, link, log_prior
from pymc_mix.jit import inner, kernel

TREES_SUFFIX = "_trees"
FORMAT_VERSION = 1
N_PROBES = 128
VERSION, N_INPUTS, N_MODELS, N_TREES, N_ROWS, ERROR_SCALE, LOG_SCALE = range(7)
HEADER = 8  # LOG_SCALE takes two places
SPLIT = 3

_NOT_A_FOREST = (
    "The trees are not a forest in format 1. Only mix.BARTStep can change them: use pm.sample(), "
    "not an optimiser or another sampler, and do not average or round stored trees. If a newer "
    "pymc-mix stored them, upgrade."
)


def encoded_size(prior: ForestPrior) -> int:
    """Return the length of the vector, which depends on the settings and not on the data."""
    splits, K = (prior.max_nodes - prior.m) // 2, prior.n_models
    longest = HEADER + K + prior.m + splits * SPLIT + (splits + prior.m) * (1 + K)
    return N_PROBES + longest + longest // 8  # even a full ring has a wide gap


@inner
def _write_leaf(s: Sampler, t: int, leaf: int, out: np.ndarray) -> None:
    tree, K = s.forest.trees[t], len(s.settings.axes)
    leaf_loadings(tree, leaf, s.loadings)
    for axis in range(K):
        along = 0.0
        for j in range(n_coordinates(tree, s.settings)):
            along += s.loadings[j] * s.forest.coefficients[t, j * K + axis]
        along *= axis_scale(s.forest.log_scale, axis)
        for k in range(K):
            out[k] += along * s.settings.axes[axis, k]


@kernel
def encode(s: Sampler, n_rows: int, turn: float, out: np.ndarray) -> None:
    """Write the forest to `out`, with NaN probes, starting the fraction `turn` round the ring."""
    settings, forest, K = s.settings, s.forest, len(s.settings.axes)
    run = np.zeros(len(out) - N_PROBES)
    run[VERSION], run[N_INPUTS], run[N_MODELS] = FORMAT_VERSION, settings.n_inputs, K
    run[N_TREES], run[N_ROWS], run[ERROR_SCALE] = len(forest.trees), n_rows, settings.error_scale
    run[LOG_SCALE], run[LOG_SCALE + 1] = forest.log_scale[0], forest.log_scale[1]
    for k in range(K):
        run[HEADER + k] = settings.centre + settings.intercept_sd * forest.coefficients[-1, k]
    at = HEADER + K
    for t in range(len(forest.trees)):
        tree = forest.trees[t]
        run[at] = forest.bandwidth[t]
        at += 1
        for node in range(tree[0].end):
            var = tree[node].var
            if var == LEAF:
                run[at] = LEAF
                _write_leaf(s, t, node, run[at + 1 :])
                at += 1 + K
            else:
                run[at], run[at + 1] = settings.inputs[var], settings.cuts[var, tree[node].cut]
                run[at + 2] = forest.bandwidth[t] * settings.widths[var]
                at += SPLIT
    for i in range(len(out)):
        out[i] = np.nan
    start = int(turn * len(run))
    for i in range(at):
        out[N_PROBES + (start + i) % len(run)] = run[i]


@inner
def _is_count(value: float, low: float, high: float) -> bool:
    return low <= value <= high and value == math.floor(value)


@inner
def _is_forest(run: np.ndarray) -> bool:
    """Tell whether readers can trust the run's counts and columns."""
    size = len(run)
    if not (
        size > HEADER and _is_count(run[N_MODELS], 1, size) and _is_count(run[N_TREES], 1, size)
    ):
        return False
    K = int(run[N_MODELS])
    at = HEADER + K
    for _ in range(int(run[N_TREES])):
        at, waiting = at + 1, 1
        while waiting:
            if at >= size or not _is_count(run[at], LEAF, run[N_INPUTS] - 1):
                return False
            waiting += -1 if run[at] == LEAF else 1
            at += 1 + K if run[at] == LEAF else SPLIT
    return at == size


@kernel
def unroll(encoding: np.ndarray) -> np.ndarray:
    """Return the run in the ring, checked."""
    ring = encoding[N_PROBES:]
    start, length, n_runs = 0, 0, 0
    for i in range(len(ring)):
        if math.isfinite(ring[i]):
            length += 1
            if not math.isfinite(ring[i - 1]):
                start, n_runs = i, n_runs + 1
    if n_runs != 1:
        raise ValueError(_NOT_A_FOREST)
    run = np.empty(length)
    for i in range(length):
        run[i] = ring[start + i - len(ring)]
    if run[VERSION] != FORMAT_VERSION or not _is_forest(run):
        raise ValueError(_NOT_A_FOREST)
    return run


@inner
def _nearest(values: np.ndarray, value: float) -> int:
    """Find the nearest of evenly spaced, rising values."""
    last = len(values) - 1
    if values[last] == values[0]:
        return 0
    return int(min(max((value - values[0]) / (values[last] - values[0]), 0.0), 1.0) * last + 0.5)


@kernel
def decode_shapes(encoding: np.ndarray, s: Sampler) -> bool:
    """Load all but the leaves, which are drawn afresh. Return whether the prior allows it."""
    settings, forest, run = s.settings, s.forest, unroll(encoding)
    K, nodes = len(settings.axes), 0
    if run[N_MODELS] != K or run[N_TREES] != len(forest.trees):
        return False
    forest.log_scale[0], forest.log_scale[1] = run[LOG_SCALE], run[LOG_SCALE + 1]
    at = HEADER + K
    for t in range(len(forest.trees)):
        tree, forest.bandwidth[t] = forest.trees[t], run[at]
        at, node, waiting = at + 1, 0, 1
        while waiting:
            if node == len(tree):
                return False
            if run[at] == LEAF:
                tree[node].var = LEAF
                at, waiting = at + 1 + K, waiting - 1
            else:
                var = 0
                while var < len(settings.inputs) and settings.inputs[var] != run[at]:
                    var += 1
                if var == len(settings.inputs):
                    return False
                tree[node].var, tree[node].cut = var, _nearest(settings.cuts[var], run[at + 1])
                at, waiting = at + SPLIT, waiting + 1
            node += 1
        nodes += node
        link(tree, forest.tree_prior.n_cuts)
        if log_prior(tree, forest.tree_prior) == -math.inf:
            return False
    return nodes <= settings.max_nodes
