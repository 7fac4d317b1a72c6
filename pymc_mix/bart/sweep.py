"""The forest's Markov chain: a partially collapsed Gibbs sampler (van Dyk and Park 2008).

A sweep visits the trees in random order, in blocks. Each tree's shape moves by Metropolis-Hastings
with the leaves of that tree, of the block's earlier trees and of the intercept integrated out, so
that other trees can take over what it gives up. Then the block's leaves are drawn together.
"""

import math

import numpy as np

from pymc_mix.bart import moves
from pymc_mix.bart.columns import INVALID, n_coordinates, weigh, write_intercept, write_tree
from pymc_mix.bart.regression import (
    add_multiple,
    clear,
    commit,
    copy,
    copy_candidate,
    dot,
    draw_coefficients,
    extent,
    log_evidence,
    project,
    restore,
    score,
)
from pymc_mix.bart.state import Forest, Sampler
from pymc_mix.bart.tree import LEAF, copy_nodes, pick
from pymc_mix.jit import inner, kernel

TRIED, ACCEPTED, REFUSED_FOR_ROOM, NODES = range(4)
"""Positions in the counts that `advance` keeps."""

PROPOSALS_PER_VISIT = 3
BLOCK_COLUMNS = 256
"""A block closes once it has this many columns, which keeps a sweep linear in the tree count."""


@inner
def n_nodes(forest: Forest) -> int:
    """Count the nodes of all trees."""
    total = 0
    for t in range(len(forest.trees)):
        total += forest.trees[t][0].end
    return total


@inner
def draw_var_prob(forest: Forest, concentration: float) -> None:
    """Draw the inputs' chances of being split on, under Linero's (2018) Dirichlet prior."""
    chances = forest.tree_prior.var_prob
    for var in range(len(chances)):
        chances[var] = concentration / len(chances)
    for t in range(len(forest.trees)):
        tree = forest.trees[t]
        for node in range(tree[0].end):
            if tree[node].var != LEAF and tree[node].spent == 0:
                chances[tree[node].var] += 1
    total = 0.0
    for var in range(len(chances)):
        chances[var] = np.random.standard_gamma(chances[var]) + 1e-100  # a gamma draw can underflow
        total += chances[var]
    for var in range(len(chances)):
        chances[var] /= total


@inner
def _visit(s: Sampler, t: int, start: int, counts: np.ndarray) -> int:
    """Move one tree and add it to the regression; return where its columns stop."""
    forest, fit, tree = s.forest, s.fit, s.forest.trees[t]
    stop = write_tree(s, tree, forest.bandwidth[t], start)
    project(fit, start, stop)
    restore(fit, start, stop, forest.coefficients[t])
    evidence = score(fit, start, stop)
    copy_candidate(fit, start, s.kept, 0, stop - start)
    room = s.settings.max_nodes - n_nodes(forest) + tree[0].end
    for _ in range(PROPOSALS_PER_VISIT):
        log_ratio, bandwidth = moves.propose(
            tree, forest.bandwidth[t], s.proposal, forest.tree_prior, s.settings.hard
        )
        if log_ratio == moves.NO_MOVE:
            continue
        if log_ratio == moves.TOO_LARGE or s.proposal[0].end > room:
            counts[REFUSED_FOR_ROOM] += 1
            continue
        counts[TRIED] += 1
        new_stop = write_tree(s, s.proposal, bandwidth, start)
        if new_stop == INVALID:
            continue
        project(fit, start, new_stop)
        new_evidence = score(fit, start, new_stop)
        if new_evidence - evidence + log_ratio > -np.random.standard_exponential():
            counts[ACCEPTED] += 1
            evidence, stop, forest.bandwidth[t] = new_evidence, new_stop, bandwidth
            copy_nodes(s.proposal, 0, s.proposal[0].end, tree, 0)
            copy_candidate(fit, start, s.kept, 0, stop - start)
    copy_candidate(s.kept, 0, fit, start, stop - start)
    copy(fit.trial, fit.residual, extent(fit, stop))
    return stop


@inner
def _draw_leaves(s: Sampler, block: np.ndarray, stop: int) -> None:
    """Draw the intercept and the leaves of the trees in the regression, and empty it."""
    draw_coefficients(s.fit, stop)
    _store_leaves(s, block, s.fit.mean, 0.0)


@inner
def _store_leaves(s: Sampler, block: np.ndarray, values: np.ndarray, old_share: float) -> None:
    """Replace the block's coefficients with `values`, plus a share of what they were."""
    forest, K = s.forest, len(s.rows.design)
    for k in range(K):
        forest.coefficients[-1, k] = old_share * forest.coefficients[-1, k] + values[k]
    for i in range(len(block)):
        own, first = forest.coefficients[block[i]], s.first_column[block[i]]
        for j in range(K * n_coordinates(forest.trees[block[i]], s.settings)):
            own[j] = old_share * own[j] + values[first + j]


@inner
def _n_columns(s: Sampler) -> int:
    """Count the columns that `collapse` wrote."""
    return s.first_column[-1] + n_coordinates(s.forest.trees[-1], s.settings) * len(s.rows.design)


@inner
def _sweep(s: Sampler, counts: np.ndarray) -> float:
    """Move every tree. Return the log evidence, or NaN if no one block held the whole forest."""
    order, fit, m = s.order, s.fit, len(s.order)
    for i in range(m):
        j = i + pick(m - i)
        order[i], order[j] = order[j], order[i]
    i, evidence = 0, math.nan
    while i < m:
        first, stop = i, write_intercept(s)
        project(fit, 0, stop)
        restore(fit, 0, stop, s.forest.coefficients[-1])
        commit(fit, 0, stop)
        # Where a block ends depends only on trees already moved, which later moves condition on.
        while i < m and (i == first or stop < BLOCK_COLUMNS):
            s.first_column[order[i]] = stop
            stop = _visit(s, order[i], stop, counts)
            i += 1
        if i - first == m:
            evidence = log_evidence(fit, stop)
        _draw_leaves(s, order[first:i], stop)
    return evidence


@kernel
def collapse(s: Sampler, target: np.ndarray, design: np.ndarray, sd: np.ndarray) -> float:
    """Put the whole forest in the regression, and return the log evidence given its shapes."""
    fit, forest = s.fit, s.forest
    normaliser = weigh(s, target, design, sd)
    clear(fit.residual, 0, len(fit.residual))
    copy(s.rows.target, fit.residual, fit.n)
    stop = write_intercept(s)
    project(fit, 0, stop)
    commit(fit, 0, stop)
    for t in range(len(forest.trees)):
        s.order[t], s.first_column[t] = t, stop
        start, stop = stop, write_tree(s, forest.trees[t], forest.bandwidth[t], stop)
        if stop == INVALID:
            return -math.inf
        project(fit, start, stop)
        commit(fit, start, stop)
    return normaliser + log_evidence(fit, stop)


@kernel
def advance(
    s: Sampler,
    target: np.ndarray,
    design: np.ndarray,
    sd: np.ndarray,
    is_collapsed: bool,
    sweeps: int,
    concentration: float,
    counts: np.ndarray,
    seed: int,
) -> float:
    """Sweep, and return what `collapse` would, or NaN if that is not known.

    The leaves are first drawn from the last `collapse` if `is_collapsed`. If not, they stand as
    the last call left them, and the likelihood must be the one it had.
    """
    np.random.seed(seed)
    normaliser, evidence = weigh(s, target, design, sd), math.nan
    if is_collapsed:
        _draw_leaves(s, s.order, _n_columns(s))
    else:
        copy(s.kept.residual, s.fit.residual, len(s.fit.residual))
    for _ in range(sweeps):
        if concentration > 0:
            draw_var_prob(s.forest, concentration)
        evidence = _sweep(s, counts)
    copy(s.fit.residual, s.kept.residual, len(s.fit.residual))
    counts[NODES] = n_nodes(s.forest)
    return normaliser + evidence


@kernel
def refine(s: Sampler, fitted_residual: np.ndarray) -> None:
    """Correct leaves just drawn from a `collapse`, given the residual that they really leave."""
    fit, stop = s.fit, _n_columns(s)
    clear(fit.trial, 0, extent(fit, stop))
    for i in range(len(fitted_residual)):
        fit.trial[i] = fit.residual[i] - fitted_residual[i]
    for j in range(stop):
        q, length = fit.columns[j], extent(fit, j)
        add_multiple(fit.trial, -dot(fit.trial, q, length), q, length)
    _store_leaves(s, s.order, fit.trial[fit.n :], 1.0)


@kernel
def draw_beside(s: Sampler, columns: np.ndarray, mean: np.ndarray, seed: int) -> None:
    """Add columns to the last `collapse`, and replace their prior `mean` with a posterior draw."""
    np.random.seed(seed)
    fit, start = s.fit, _n_columns(s)
    stop = start + len(columns)
    for j in range(len(columns)):
        clear(fit.columns[start + j], 0, fit.n)
        copy(columns[j], fit.columns[start + j], columns.shape[1])
    copy(mean, fit.mean[start:], len(mean))
    project(fit, start, stop)
    commit(fit, start, stop)
    draw_coefficients(fit, stop)
    copy(fit.mean[start:], mean, len(mean))
