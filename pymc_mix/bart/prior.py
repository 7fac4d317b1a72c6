"""The prior on a forest of weights: the user's settings, checked and fixed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import helmert

from pymc_mix.bart.tree import MAX_TREE_NODES
from pymc_mix.inputs import as_count, as_floats, as_number

MAX_TREES_TIMES_MODELS = 4000
MAX_CUTS = 10_000

LEARNED_SCALE = 0.4
LEARNED_SCALE_LOG_SD = 1.5
INTERCEPT_SD = 0.5
CONCENTRATION = 4.0


@dataclass(frozen=True, eq=False)
class ForestPrior:
    """Everything about a forest that is fixed when its variable is made.

    Leaves vary along `axes`: the first is the weights' sum, the others their differences. The
    two groups each have a scale, whose log is ``N(log_scale, log_scale_sd)``.
    """

    m: int
    n_models: int
    bounds: np.ndarray  # (2, inputs)
    spread: np.ndarray  # (inputs,) the range that X had
    split_prob: np.ndarray  # by depth
    n_cuts: int
    bandwidth: float  # mean width of a gate over its input's range; 0 for hard splits
    min_leaf: int
    max_nodes: int
    concentration: float  # of the Dirichlet prior on which inputs split; 0 for equal chances
    log_scale: float
    log_scale_sd: float  # 0 for a fixed scale
    intercept_sd: float  # 0 when each tree carries its own level instead
    leaf_means: bool  # leaves centre on their rows' precision weights
    error_scale: float  # above 0 when the forest corrects the precision weights point by point

    @property
    def hard(self) -> bool:
        """Whether each row falls in just one leaf."""
        return self.bandwidth == 0

    @property
    def inputs(self) -> np.ndarray:
        """The columns of X that can be split on."""
        return np.flatnonzero(self.bounds[1] > self.bounds[0])

    @property
    def axes(self) -> np.ndarray:
        """Orthonormal directions in the space of weights, one to a row."""
        return np.ascontiguousarray(helmert(self.n_models, full=True))

    @property
    def n_learned_scales(self) -> int:
        """How many of the two scales are sampled."""
        return min(self.n_models, 2) if self.log_scale_sd else 0


def _split_probabilities(alpha: Any, beta: Any, max_depth: Any) -> np.ndarray:
    alpha, beta = as_number("alpha", alpha, 0, 1), as_number("beta", beta, -np.inf)
    if beta < 0:
        raise ValueError(f"beta must be at least 0, not {beta}.")
    probabilities = alpha * np.arange(1.0, MAX_TREE_NODES + 1) ** -beta
    if max_depth is not None:
        probabilities[as_count("max_depth", max_depth, 0) :] = 0
    return probabilities


def _default_max_nodes(split_prob: np.ndarray, m: int) -> int:
    """Leave room for the prior's far tail, and for data that want deeper trees."""
    mean, variance = 1.0, 0.0
    for p in split_prob[::-1]:  # the moments of a subtree's size, from the deepest level up
        mean, variance = 1 + 2 * p * mean, 2 * p * variance + 4 * p * (1 - p) * mean**2
    largest = 2.0 ** (np.count_nonzero(split_prob) + 1) - 1
    if min(mean + 10 * variance**0.5, largest) > MAX_TREE_NODES:
        raise ValueError(
            f"alpha and beta give trees of more than {MAX_TREE_NODES} nodes; raise beta, lower "
            "alpha or set max_depth."
        )
    return int(min(m * largest, max(12 * m, m * mean + 10 * (m * variance) ** 0.5) + 128))


def _bounds(X: np.ndarray, bounds: Any) -> np.ndarray:
    if bounds is None:
        return np.array([X.min(0), X.max(0)])
    pairs = as_floats("bounds", bounds)
    if pairs.shape not in [(2,), (X.shape[1], 2)] or (pairs[..., 0] > pairs[..., 1]).any():
        raise ValueError(
            f"bounds must be one (low, high) pair, or one for each of X's {X.shape[1]} columns, "
            f"not {pairs.tolist()}."
        )
    return np.broadcast_to(pairs, (X.shape[1], 2)).T.copy()


def forest_prior(
    X: np.ndarray,
    n_models: int,
    mixed_sd: np.ndarray | None,
    *,
    m: Any,
    k: Any,
    split: Any,
    alpha: Any,
    beta: Any,
    max_depth: Any,
    min_leaf: Any,
    n_cuts: Any,
    bounds: Any,
    bandwidth: Any,
    sparse: Any,
    max_nodes: Any,
) -> ForestPrior:
    """Check the settings of `BARTWeights`. `mixed_sd` comes from `precision_weights`."""
    if split not in ("soft", "hard"):
        raise ValueError(f'split must be "soft" or "hard", not {split!r}.')
    if sparse not in (None, True, False):
        raise TypeError(f"sparse must be True, False or None, not {sparse!r}.")
    m = as_count("m", m, 1)
    if m * n_models > MAX_TREES_TIMES_MODELS:
        raise ValueError(
            f"m * n_models is {m * n_models:,}, above the limit of {MAX_TREES_TIMES_MODELS:,}; "
            "use fewer trees."
        )
    hard, learned = split == "hard", k is None
    # With two inputs there is little to select, and learning their shares slows the chain.
    is_sparse = learned and X.shape[1] > 2 if sparse is None else sparse
    leaf_means = hard and mixed_sd is not None
    split_prob = _split_probabilities(alpha, beta, max_depth)
    room = _default_max_nodes(split_prob, m)
    min_leaf = as_count("min_leaf", min_leaf, int(leaf_means))
    bandwidth = as_number("bandwidth", bandwidth, 0)
    if learned:
        scale = LEARNED_SCALE / m**0.5
    else:
        scale = 1 / (2 * as_number("k", k, 0) * (m**0.5 if mixed_sd is None else m))
    return ForestPrior(
        m=m,
        n_models=n_models,
        bounds=_bounds(X, bounds),
        spread=np.ptp(X, axis=0),
        split_prob=split_prob,
        n_cuts=as_count("n_cuts", n_cuts, 1, MAX_CUTS),
        bandwidth=0.0 if hard else bandwidth,
        min_leaf=min_leaf if hard else 0,
        max_nodes=room
        if max_nodes is None
        else as_count("max_nodes", max_nodes, m, m * MAX_TREE_NODES),
        concentration=CONCENTRATION if is_sparse else 0.0,
        log_scale=float(np.log(scale)),
        log_scale_sd=LEARNED_SCALE_LOG_SD if learned else 0.0,
        intercept_sd=INTERCEPT_SD if learned and not leaf_means else 0.0,
        leaf_means=leaf_means,
        error_scale=0.0 if hard or mixed_sd is None else float(mixed_sd.max()),
    )
