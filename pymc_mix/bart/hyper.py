"""The prior's own unknowns, drawn given the trees: which inputs to split on, and leaf scales."""

import math

import numpy as np

from pymc_mix.bart.columns import n_coordinates, write_tree
from pymc_mix.bart.state import Forest, Sampler
from pymc_mix.bart.tree import LEAF, TreePrior, pick
from pymc_mix.jit import inner, kernel

_SCALE_PROPOSALS = 4


@inner
def _draw_concentration(splits: np.ndarray, concentrations: np.ndarray) -> float:
    """Draw one of equally likely values, given how often each input is split on."""
    chosen, best = concentrations[0], -math.inf
    for concentration in concentrations[: len(concentrations) * (len(concentrations) > 1)]:
        each, total, log_chance = concentration / len(splits), 0.0, 0.0
        first = math.lgamma(each)
        for count in splits:
            if count:
                total += count
                log_chance += math.lgamma(each + count) - first
        log_chance += math.lgamma(concentration) - math.lgamma(concentration + total)
        log_chance -= math.log(np.random.standard_exponential())  # the Gumbel trick
        if log_chance > best:
            chosen, best = concentration, log_chance
    return chosen


@inner
def draw_var_prob(forest: Forest, prior: TreePrior, concentrations: np.ndarray) -> None:
    """Draw the inputs' chances of being split on, under Linero's (2018) Dirichlet prior."""
    chances = prior.var_prob
    for var in range(len(chances)):
        chances[var] = 0.0
    for t in range(len(forest.trees)):
        tree = forest.trees[t]
        for node in range(tree[0].end):
            if tree[node].var != LEAF and tree[node].spent == 0:
                chances[tree[node].var] += 1
    each, total = _draw_concentration(chances, concentrations) / len(chances), 0.0
    for var in range(len(chances)):
        chances[var] = np.random.standard_gamma(each + chances[var]) + 1e-100  # it can underflow
        total += chances[var]
        prior.var_cdf[var] = total
    for var in range(len(chances)):
        chances[var] /= total
        prior.var_cdf[var] /= total


@inner
def _draw_log_scale(old: float, count: int, squares: float, mean: float, sd: float) -> float:
    """Move a log scale with a Normal prior, given the sum of squares of `count` values."""
    if count == 0:
        return mean + sd * np.random.standard_normal()
    if squares == 0:  # the leaves that a chain starts from
        return old
    for _ in range(_SCALE_PROPOSALS):  # from the likelihood, so that only the prior decides
        new = math.log(squares / (2 * np.random.standard_gamma(count / 2))) / 2
        log_ratio = ((old - mean) ** 2 - (new - mean) ** 2) / (2 * sd**2)
        if log_ratio > -np.random.standard_exponential():
            old = new
    return old


@inner
def draw_scales(s: Sampler) -> None:
    """Draw the scales of the leaves, given them."""
    settings, forest, K = s.settings, s.forest, len(s.forest.intercept)
    count, along, across = 0, 0.0, 0.0
    for t in range(len(forest.trees)):
        tree = forest.trees[t]
        count += n_coordinates(tree, settings)
        if settings.leaf_means:
            write_tree(s, tree, 1.0, 0)
        for axis in range(K):
            squares = 0.0
            for node in range(tree[0].end):
                if tree[node].var == LEAF:
                    mean = s.work.values[axis, node] if settings.leaf_means else 0.0
                    squares += (forest.leaves[t, axis, node] - mean) ** 2
            along, across = (along, across + squares) if axis else (along + squares, across)
    for group in range(min(K, 2)):
        forest.log_scale[group] = _draw_log_scale(
            forest.log_scale[group],
            count * (K - 1) if group else count,
            across if group else along,
            settings.log_scale,
            settings.log_scale_sd,
        )


@inner
def begin_sweep(s: Sampler, concentrations: np.ndarray, scales: bool) -> None:
    """Draw the unknowns that are asked for, and a new order for the trees."""
    if len(concentrations):
        draw_var_prob(s.forest, s.tree_prior, concentrations)
    if scales:
        draw_scales(s)
    order = s.order
    for i in range(len(order)):
        j = i + pick(len(order) - i)
        order[i], order[j] = order[j], order[i]


@kernel
def prepare(s: Sampler, concentrations: np.ndarray, scales: bool, seed: int) -> None:
    """Begin a sweep that Python makes block by block."""
    np.random.seed(seed)
    begin_sweep(s, concentrations, scales)
