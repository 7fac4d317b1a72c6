"""One transition of a forest and its partners, on one data set."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pymc_mix.bart.encoding import decode_shapes, encode
from pymc_mix.bart.evaluate import evaluate
from pymc_mix.bart.likelihood import Data, Likelihood, Linear
from pymc_mix.bart.prior import ForestPrior
from pymc_mix.bart.probes import Probes
from pymc_mix.bart.proposal import Proposal
from pymc_mix.bart.state import new_sampler
from pymc_mix.bart.sweep import advance, collapse, refine
from pymc_mix.graphs import Point, flat_values, with_values
from pymc_mix.inputs import listing, require_finite, require_positive
from pymc_mix.jit import kernel_seed

MAX_WORK = 200_000_000
MAX_SIGNAL_TO_NOISE = 1e13
_STIFF = 1e6
_SWEEPS_PER_PROPOSAL = 2


class Position(NamedTuple):
    """The scales and partners as one vector, and what follows from them."""

    x: np.ndarray
    point: Point
    linear: Linear
    log_prior: float
    evidence: float  # given the trees' shapes, with every leaf integrated out


def check_data(prior: ForestPrior, data: Data) -> None:
    """Refuse data, perhaps set since the forest was made, that its prior does not suit."""
    X, (low, high) = data.X, prior.bounds
    if X.shape[1] != len(low):
        raise ValueError(f"X has {X.shape[1]} columns, but the weights were made with {len(low)}.")
    if (outside := (X.min(0) < 2 * low - high) | (X.max(0) > 2 * high - low)).any():
        raise ValueError(
            f"X lies far outside the range that the weights were made for, in column "
            f"{listing(np.flatnonzero(outside))}; build the model on this X, or pass bounds=."
        )
    spread = np.ptp(X, axis=0)
    if (shrunk := (spread > 0) & (spread < prior.spread / 100)).any():
        raise ValueError(
            f"X spans under 1% of the range that the weights were made for, in column "
            f"{listing(np.flatnonzero(shrunk))}; build the model on this X."
        )
    if prior.leaf_means or prior.error_scale:
        if data.model_sd.shape != (len(X), prior.n_models):
            raise ValueError(
                f"model_sd has shape {data.model_sd.shape} but X has {len(X)} rows; set both."
            )
        require_finite("model_sd", data.model_sd)
        require_positive("model_sd", data.model_sd)
    if (work := max(len(X), len(data.observed)) * prior.m * prior.n_models) > MAX_WORK:
        raise ValueError(
            f"rows * m * n_models is {work:,}, above the limit of {MAX_WORK:,}; use fewer rows or "
            "trees."
        )


class Chain:
    """Moves the leaf scales and the partners with the leaves integrated out, then the forest.

    Given the leaves, an offset or a simulator's parameter can hardly move, since the weights
    have adapted to its value. Without them it can.
    """

    def __init__(self, name: str, prior: ForestPrior, likelihood: Likelihood, point: Point) -> None:
        data = likelihood.load(point)
        check_data(prior, data)
        self._name, self._prior, self._likelihood, self._data = name, prior, likelihood, data
        self._partners = [str(var.name) for var in likelihood.partners]
        self._probes = Probes(data, prior.n_models)
        spare = likelihood.discrepancy.size if likelihood.discrepancy else 0
        self.sampler = new_sampler(prior, *data, spare)
        self.size = prior.n_learned_scales + sum(point[name].size for name in self._partners)

    def _set_scales(self, x: np.ndarray) -> float:
        """Give the forest the scales at the front of `x`, and return their log prior."""
        prior, log_scales = self._prior, x[: self._prior.n_learned_scales]
        self.sampler.forest.log_scale[: len(log_scales)] = log_scales
        return (
            -sum(((s - prior.log_scale) / prior.log_scale_sd) ** 2 for s in log_scales.tolist()) / 2
        )

    def _collapse(self, x: np.ndarray, point: Point, linear: Linear) -> Position:
        log_prior = self._set_scales(x) + float(linear.rest)
        return Position(x, point, linear, log_prior, collapse(self.sampler, *linear[:3]))

    def _start(self, point: Point) -> Position:
        prior, log_scale = self._prior, self.sampler.forest.log_scale
        is_allowed = decode_shapes(np.require(point[self._name], float, ["C", "W"]), self.sampler)
        log_scale[prior.n_learned_scales :] = prior.log_scale
        if is_allowed:
            x = np.append(log_scale[: prior.n_learned_scales], flat_values(point, self._partners))
            here = self._collapse(x, point, self._likelihood(point))
            if math.isfinite(here.log_prior + here.evidence):
                return here
        raise ValueError(
            "BARTStep cannot move from this point: the trees do not fit this model's prior, or the "
            "likelihood is not finite there. Check any initvals, and that sigma stays positive."
        )

    def _is_stiff(self) -> bool:
        """Tell whether the simulators dwarf the noise somewhere. Refuse if floats cannot cope."""
        rows, observed = self.sampler.rows, self._data.observed
        signal = np.maximum(np.abs(rows.design), np.abs(rows.intercept_design))[:, : len(observed)]
        largest = signal.max(initial=0)
        if largest > MAX_SIGNAL_TO_NOISE:
            where = listing(np.unique(observed[signal.max(0) > MAX_SIGNAL_TO_NOISE]))
            raise ValueError(
                f"The simulators are over {MAX_SIGNAL_TO_NOISE:g} times the noise at rows {where}, "
                "which is beyond floating point. Give model_sd, cap a diverging simulator's "
                "output, or keep sigma away from zero."
            )
        return bool(largest > _STIFF)

    def _refine(self, encoding: np.ndarray, linear: Linear) -> None:
        """Remove rounding errors from the leaves, which a huge simulator would magnify."""
        X, model_sd, observed = self._data
        w = evaluate(encoding, X, model_sd, self._prior.n_models)
        refine(self.sampler, (linear.target - (w[observed] * linear.design.T).sum(1)) / linear.sd)

    def _try(
        self, here: Position, x: np.ndarray, log_ratio: float, rng: Generator
    ) -> Position | None:
        """Return the position at `x` if Metropolis-Hastings accepts it."""
        if math.isnan(here.evidence):
            here = self._collapse(*here[:3])
        point = with_values(here.point, self._partners, x[self._prior.n_learned_scales :])
        there = self._collapse(x, point, self._likelihood(point) if self._partners else here.linear)
        log_ratio += there.log_prior + there.evidence - here.log_prior - here.evidence
        if math.inf > log_ratio > -rng.standard_exponential():
            return there
        self._set_scales(here.x)
        return None

    def step(
        self,
        point: Point,
        sweeps: int,
        sparse: bool,
        proposal: Proposal,
        tune: bool,
        rng: Generator,
    ) -> tuple[Position, np.ndarray]:
        """Return the next position, with the forest in its point, and `advance`'s counts."""
        sampler, concentration = self.sampler, self._prior.concentration * sparse
        here, is_collapsed, counts = self._start(point), True, np.zeros(4, np.int64)
        is_stiff = self._is_stiff()
        if discrepancy := self._likelihood.discrepancy:
            point = discrepancy.draw(sampler, point, here.linear.sd, rng)
            here = self._collapse(here.x, point, self._likelihood(point))
        stride = _SWEEPS_PER_PROPOSAL if self.size else sweeps
        for done in range(0, sweeps, stride):
            count = min(stride, sweeps - done)
            evidence = advance(
                sampler,
                *here.linear[:3],
                is_collapsed,
                count,
                concentration,
                counts,
                kernel_seed(rng),
            )
            here, is_collapsed = here._replace(evidence=evidence), False
            if self.size:
                x, log_ratio = proposal.propose(here.x, rng)
                if there := self._try(here, x, log_ratio, rng):
                    here, is_collapsed = there, True
                if tune:
                    proposal.learn(here.x, is_collapsed)
        if is_stiff and not is_collapsed:
            here, is_collapsed = self._collapse(*here[:3]), True
        if is_collapsed:
            advance(sampler, *here.linear[:3], True, 0, concentration, counts, kernel_seed(rng))
        encoding, turn = np.empty(len(point[self._name])), rng.random()
        encode(sampler, len(self._data.X), turn, encoding)
        if is_stiff:
            self._refine(encoding, here.linear)
            encode(sampler, len(self._data.X), turn, encoding)
        self._probes.write(encoding, here.linear.design)
        return here._replace(point={**here.point, self._name: encoding}), counts
