"""The weights that an encoded forest gives at any inputs."""

import math

import numpy as np

from pymc_mix.bart.encoding import ERROR_SCALE, HEADER, N_INPUTS, N_MODELS, SPLIT, unroll
from pymc_mix.bart.gates import split_rows
from pymc_mix.bart.precision import base_and_gain
from pymc_mix.bart.regression import LANES, add_multiple
from pymc_mix.bart.tree import LEAF, MAX_TREE_NODES
from pymc_mix.jit import inner, kernel

_CHUNK = 256  # rows at a time, so that the memberships stay in cache


@inner
def _check_data(run: np.ndarray, X: np.ndarray, model_sd: np.ndarray, n_models: int) -> None:
    if run[N_MODELS] != n_models:
        raise ValueError("The trees were fitted with another n_models; rebuild the model with it.")
    if run[N_INPUTS] != X.shape[1]:
        raise ValueError(
            "X has another number of columns than the X that the trees were fitted on."
        )
    informed = run[ERROR_SCALE] > 0
    if informed and (len(model_sd) != len(X) or model_sd.shape[1] != n_models):
        raise ValueError(
            "These trees need a model_sd with a row for each row of X and a column for each "
            "simulator. To predict, make it a pm.Data and set it along with X."
        )
    for row in range(len(X)):
        for column in range(X.shape[1]):
            if not math.isfinite(X[row, column]):
                raise ValueError("X has NaN or infinite values; drop those rows or fill them.")
        for k in range(n_models * informed):
            if not 0 < model_sd[row, k] < math.inf:
                raise ValueError(
                    "model_sd must be positive and finite; for no error, give a tiny one."
                )


@inner
def _add_trees(
    run: np.ndarray, x: np.ndarray, n: int, members: np.ndarray, out: np.ndarray
) -> None:
    """Add every tree's leaves to ``out[:, :n]``, given inputs ``x[:, :n]``."""
    K = len(out)
    at, top = HEADER + K, -1
    while at < len(run):
        if top < 0:  # the next tree, after its bandwidth
            at, top = at + 1, 0
            for i in range(n):
                members[0, i] = 1.0
        if run[at] == LEAF:
            for k in range(K):
                add_multiple(out[k], run[at + 1 + k], members[top], n)
            at, top = at + 1 + K, top - 1
        elif top + 1 == len(members):
            raise ValueError("The trees are deeper than any that pymc-mix makes.")
        else:
            split_rows(
                members[top], members[top + 1], x[int(run[at]), :n], run[at + 1], run[at + 2]
            )
            at, top = at + SPLIT, top + 1


@kernel
def evaluate(
    encoding: np.ndarray, X: np.ndarray, model_sd: np.ndarray, n_models: int
) -> np.ndarray:
    """Return the (n, K) weights. Only soft trees that were fitted with a `model_sd` read it."""
    run = unroll(encoding)
    _check_data(run, X, model_sd, n_models)
    w = np.empty((len(X), n_models))
    x, part = np.zeros((X.shape[1], _CHUNK)), np.empty((n_models, _CHUNK))
    members = np.empty((MAX_TREE_NODES // 2 + 1, _CHUNK))
    for start in range(0, len(X), _CHUNK):
        n = min(_CHUNK, len(X) - start)
        for i in range(n):
            for column in range(X.shape[1]):
                x[column, i] = X[start + i, column]
        for k in range(n_models):
            for i in range(_CHUNK):
                part[k, i] = run[HEADER + k]
        _add_trees(run, x, (n + LANES - 1) // LANES * LANES, members, part)
        for i in range(n):
            for k in range(n_models):
                w[start + i, k] = part[k, i]
    if run[ERROR_SCALE] > 0:
        base, gain = base_and_gain(model_sd, run[ERROR_SCALE])
        for i in range(len(w)):
            for k in range(n_models):
                w[i, k] = base[i, k] + gain[i, k] * w[i, k]
    return w
