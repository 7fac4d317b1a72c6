"""One transition of a forest and its partners, on one data set."""

import math
from typing import NamedTuple

import numpy as np

from pymc_mix.bart.encoding import decode_shapes, encode
from pymc_mix.bart.likelihood import Data, Likelihood, Linear, Point
from pymc_mix.bart.prior import ForestPrior
from pymc_mix.bart.probes import Probes
from pymc_mix.bart.proposal import Proposal
from pymc_mix.bart.state import new_sampler
from pymc_mix.bart.sweep import advance, collapse
from pymc_mix.inputs import listing, require_finite, require_positive, rows_where

MAX_WORK = 200_000_000
MAX_SIGNAL_TO_NOISE = 1e14
_LEAPS = 2


class Position(NamedTuple):
    """The scales and partners as one vector, and what follows from them."""

    x: np.ndarray
    point: Point
    linear: Linear
    log_density: float  # given the trees' shapes, with every leaf integrated out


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
    if prior.leaf_means or prior.error_scale:
        if data.model_sd.shape != (len(X), prior.n_models):
            raise ValueError(f"model_sd has shape {data.model_sd.shape} but X has {len(X)} rows; set both.")
        require_finite("model_sd", data.model_sd)
        require_positive("model_sd", data.model_sd)
    if (work := max(len(X), len(data.observed)) * prior.m * prior.n_models) > MAX_WORK:
        raise ValueError(
            f"rows * m * n_models is {work:,}, above the limit of {MAX_WORK:,}; use fewer rows or trees."
        )


class Chain:
    """Moves the leaf scales and the partners with the leaves integrated out, then the forest.

    Given the leaves, an offset or a simulator's parameter can hardly move, since the weights
    have adapted to its value. Without them it can.
    """

    def __init__(self, prior: ForestPrior, likelihood: Likelihood, point: Point) -> None:
        data = likelihood.load(point)
        check_data(prior, data)
        self._prior, self._likelihood, self._data = prior, likelihood, data
        self._names = [str(var.name) for var in likelihood.partners]
        self._probes = Probes(data, prior.n_models)
        self.sampler = new_sampler(prior, *data)
        self.size = prior.n_learned_scales + sum(point[name].size for name in self._names)

    def _position(self, x: np.ndarray, point: Point, linear: Linear) -> Position:
        prior, n_scales = self._prior, self._prior.n_learned_scales
        self.sampler.forest.log_scale[:n_scales] = x[:n_scales]
        total = float(linear.rest) + collapse(self.sampler, linear.target, linear.design, linear.sd)
        for log_scale in x[:n_scales].tolist():
            total -= ((log_scale - prior.log_scale) / prior.log_scale_sd) ** 2 / 2
        return Position(x, point, linear, total)

    def _moved_to(self, x: np.ndarray, old: Position) -> Position:
        point, at = dict(old.point), self._prior.n_learned_scales
        for name in self._names:
            value = point[name]
            point[name] = x[at : at + value.size].reshape(value.shape).astype(value.dtype)
            at += value.size
        return self._position(x, point, self._likelihood(point) if self._names else old.linear)

    def start(self, point: Point, encoding: np.ndarray) -> Position:
        """Take up the chain at a point."""
        prior, log_scale = self._prior, self.sampler.forest.log_scale
        is_allowed = decode_shapes(encoding, self.sampler)
        log_scale[prior.n_learned_scales :] = prior.log_scale
        if is_allowed:
            partners = [point[name].ravel() for name in self._names]
            x = np.concatenate([log_scale[: prior.n_learned_scales], *partners])
            here = self._position(x, point, self._likelihood(point))
            if math.isfinite(here.log_density):
                return here
        raise ValueError(
            "BARTStep cannot move from this point: the trees do not fit this model's prior, or the "
            "likelihood is not finite there. Check any initvals, and that sigma stays positive."
        )

    def move_partners(
        self, here: Position, proposal: Proposal, tune: bool, rng: np.random.Generator
    ) -> Position:
        """Move the scales and partners, and leave the forest collapsed at the result."""
        leaps = proposal.is_fitted * (1 if tune else _LEAPS)
        accepted = []
        for propose in [proposal.walk] + [proposal.leap] * leaps:
            x, log_ratio = propose(here.x, rng)
            there = self._moved_to(x, here)
            log_ratio += there.log_density - here.log_density
            accepted.append(math.inf > log_ratio > -rng.standard_exponential())
            here = there if accepted[-1] else here
        if tune:
            proposal.learn(here.x, accepted[0])
        return here if accepted[-1] else self._position(here.x, here.point, here.linear)

    def move_forest(
        self, here: Position, sweeps: int, sparse: bool, out: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        """Sweep, and encode the forest in `out`. Return `advance`'s counts, and the nodes used."""
        rows, counts = self.sampler.rows, np.zeros(3, np.int64)
        if np.abs(rows.design).max(initial=0) > MAX_SIGNAL_TO_NOISE:
            too_large = np.zeros(len(self._data.X), bool)
            too_large[self._data.observed[np.abs(rows.design).max(0)[: len(self._data.observed)] > MAX_SIGNAL_TO_NOISE]] = True
            raise ValueError(
                f"The simulators are over {MAX_SIGNAL_TO_NOISE:g} times the noise at "
                f"{rows_where(too_large)}, which is beyond floating point. Give model_sd, cap a "
                "diverging simulator's output, or keep sigma away from zero."
            )
        nodes = advance(self.sampler, sweeps, self._prior.concentration * sparse, counts, rng)
        encode(self.sampler, len(self._data.X), rng.random(), out)
        self._probes.write(out, here.linear.design)
        return counts, nodes
