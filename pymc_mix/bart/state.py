"""The arrays that the compiled sampler works on.

K is the number of weights, p the number of inputs that can be split on, and n the padded number
of rows: one for each observation, then any rows of X that hard trees count but nothing observes.
"""

from typing import NamedTuple

import numpy as np

from pymc_mix.bart.precision import base_and_gain, precision_weights
from pymc_mix.bart.prior import ForestPrior
from pymc_mix.bart.regression import Regression, aligned_zeros, empty_regression, padded
from pymc_mix.bart.tree import LEAF, MAX_TREE_NODES, NODE, TreePrior

_MAX_LEAVES = (MAX_TREE_NODES + 1) // 2


class Settings(NamedTuple):
    """The `ForestPrior`, in the form that kernels read."""

    inputs: np.ndarray  # (p,) columns of X
    cuts: np.ndarray  # (p, n_cuts)
    widths: np.ndarray  # (p,) of a gate at bandwidth 1, in X's units; 0 for hard splits
    axes: np.ndarray  # (K, K)
    n_inputs: int  # all columns of X
    hard: bool
    min_leaf: int
    max_nodes: int
    leaf_means: bool
    centre: float  # the constant part of the prior mean
    intercept_sd: float
    error_scale: float


class Forest(NamedTuple):
    """One state of the chain."""

    trees: np.ndarray  # (m, MAX_TREE_NODES) of NODE
    bandwidth: np.ndarray  # (m,) relative to the prior mean
    coefficients: np.ndarray  # (m + 1, leaves * K) in prior sds, by contrast then axis; intercept
    log_scale: np.ndarray  # (2,) of the weights' sum, and of their differences
    tree_prior: TreePrior  # its `var_prob` is sampled under the sparse prior


class Rows(NamedTuple):
    """The data. `weigh` fills the last three from the likelihood, in units of the noise sd."""

    X: np.ndarray  # (p, n)
    tally: np.ndarray  # (1 + K, n) 1 for each row of X, once; that times its precision weights
    base: np.ndarray  # (K, n) w = base + gain * forest
    gain: np.ndarray  # (K, n)
    target: np.ndarray  # (n,)
    design: np.ndarray  # (K, n) the effect of a unit coefficient along each axis
    intercept_design: np.ndarray  # (K, n)


class Sampler(NamedTuple):
    """A forest with its data and scratch space."""

    settings: Settings
    forest: Forest
    rows: Rows
    fit: Regression
    kept: Regression  # the current tree while another is tried; the residual between calls
    members: np.ndarray  # (depth, n) a stack of nodes' memberships
    loadings: np.ndarray  # (leaves,) scratch
    proposal: np.ndarray  # (MAX_TREE_NODES,) of NODE
    order: np.ndarray  # (m,) in which trees are visited
    first_column: np.ndarray  # (m,) where each tree is in `fit`


def _settings(prior: ForestPrior) -> Settings:
    low, high = prior.bounds[:, prior.inputs]
    steps = np.arange(1, prior.n_cuts + 1) / (prior.n_cuts + 1)
    return Settings(
        inputs=prior.inputs,
        cuts=low[:, None] + np.outer(high - low, steps),
        widths=prior.bandwidth * (high - low),
        axes=prior.axes,
        n_inputs=prior.bounds.shape[1],
        hard=prior.hard,
        min_leaf=prior.min_leaf,
        max_nodes=prior.max_nodes,
        leaf_means=prior.leaf_means,
        centre=0.0 if prior.leaf_means or prior.error_scale else 1 / prior.n_models,
        intercept_sd=prior.intercept_sd,
        error_scale=prior.error_scale,
    )


def _stumps(prior: ForestPrior) -> Forest:
    trees = np.zeros((prior.m, MAX_TREE_NODES), NODE)
    trees[:, 0] = (LEAF, 0, -1, 1, 0, 0)
    p = len(prior.inputs)
    return Forest(
        trees=trees,
        bandwidth=np.ones(prior.m),
        coefficients=np.zeros((prior.m + 1, _MAX_LEAVES * prior.n_models)),
        log_scale=np.full(2, prior.log_scale),
        tree_prior=TreePrior(prior.split_prob, np.ones(p) / p, prior.n_cuts),
    )


def _rows(
    prior: ForestPrior, centre: float, X: np.ndarray, model_sd: np.ndarray, observed: np.ndarray
) -> Rows:
    K = prior.n_models
    unobserved = np.setdiff1d(np.arange(len(X) * prior.hard), observed)
    index = np.concatenate([observed, unobserved])
    n = padded(len(index))

    def transposed(values: np.ndarray) -> np.ndarray:
        out = aligned_zeros(values.shape[1], n)
        out[:, : len(index)] = values[index].T
        return out

    shares = precision_weights(model_sd)[0] if prior.leaf_means else np.zeros((len(X), K))
    tally = transposed(np.column_stack([np.ones(len(X)), shares]))
    tally[:, ~np.isin(np.arange(n), np.unique(index, return_index=True)[1])] = 0
    if prior.error_scale:
        base, gain = base_and_gain(model_sd, prior.error_scale)
    else:
        base, gain = np.full((len(X), K), centre), np.ones((len(X), K))
    filled = (np.zeros(n), aligned_zeros(K, n), aligned_zeros(K, n))
    return Rows(transposed(X[:, prior.inputs]), tally, transposed(base), transposed(gain), *filled)


def new_sampler(
    prior: ForestPrior, X: np.ndarray, model_sd: np.ndarray, observed: np.ndarray, spare: int = 0
) -> Sampler:
    """Start a forest of single leaves.

    `observed` gives the row of X behind each observation. The regression has room for `spare`
    columns beyond the forest's; pages never used cost no memory.
    """
    settings = _settings(prior)
    rows = _rows(prior, settings.centre, X, model_sd, observed)
    n, K = len(rows.target), prior.n_models
    capacity = K * (1 + (prior.max_nodes + prior.m) // 2) + spare
    return Sampler(
        settings=settings,
        forest=_stumps(prior),
        rows=rows,
        fit=empty_regression(n, capacity),
        kept=empty_regression(n, capacity),
        members=aligned_zeros(_MAX_LEAVES, n),
        loadings=np.zeros(_MAX_LEAVES),
        proposal=np.zeros(MAX_TREE_NODES, NODE),
        order=np.arange(prior.m),
        first_column=np.zeros(prior.m, np.int64),
    )
