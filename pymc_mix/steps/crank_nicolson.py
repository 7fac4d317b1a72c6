"""The pCN chain (Cotter, Roberts, Stuart and White 2013), about a reference that tuning learns."""

import math

import numpy as np

from pymc_mix.step_sizes import StepSizes
from pymc_mix.steps.gaussians import Quadratic
from pymc_mix.steps.guide import Guide, learn_guide
from pymc_mix.steps.laplace import find_mode
from pymc_mix.steps.likelihood import Likelihood
from pymc_mix.steps.proposals import rotate, rotate_guided
from pymc_mix.steps.reference import Reference, matching

_OVERSHOOT = 2 * math.pi / 3  # a correlation of -1/2: means gain 3 times, variances lose 40%
_REVIEWS = (0, 0.05, 0.15, 0.4, 0.65, 0.9)  # shares of the tuning
_EXACT, _CLOSE, _GOOD = 0.995, 0.9, 0.75  # mean acceptance
_UNGUIDED = 0.05  # share of proposals, which reach where a guide is wrong
_MOST_PARTS, _DIVERGED = 100, 50.0


class CrankNicolson:
    """A pCN chain whose reference is the prior."""

    def __init__(self, size: int, scale: float, acceptance: float) -> None:
        self._acceptance, self._degrees = acceptance, 0.0
        self.x = np.full(size, np.nan)
        self._use(Quadratic.flat(size))
        self._tune_from(math.asin(scale), math.pi / 2)

    def place(self, target: Likelihood, x: np.ndarray) -> float:
        """Move to `x`, and return its log likelihood."""
        if target.others or not np.array_equal(x, self.x):
            self._likelihood = target(x)
        self.x, self._z = x, target.prior.whiten(x)
        return self._likelihood

    def move(self, target: Likelihood, rng: np.random.Generator, tuning: bool) -> float:
        """Make one proposal, and return its acceptance probability."""
        z, log_ratio = self._propose(rng, tuning)
        chance = 0.0
        if log_ratio > -math.inf:
            x = target.prior.colour(z)
            likelihood = target(x)
            chance = math.exp(min(likelihood - self._likelihood + log_ratio, 0.0))
            if rng.random() < chance:
                self.x, self._z, self._likelihood = x, z, likelihood
        if tuning:
            self._learn(chance)
        return chance

    def settle(self) -> None:
        """End the tuning."""
        self._step.settle()
        self._turn_by(self._step.sizes[0])

    def _propose(self, rng: np.random.Generator, tuning: bool) -> tuple[np.ndarray, float]:
        """Return a new z, and its log acceptance ratio apart from the likelihood."""
        z, degrees = rng.standard_normal(len(self.x)), self._degrees
        chi2 = rng.chisquare(degrees + len(self._sd)) if degrees else 1.0
        return z, rotate(
            self._z, self._centre, self._directions, self._sd, degrees, self._angle, chi2, z
        )

    def _use(self, fit: Quadratic) -> None:
        self._fit, self._centre = fit, fit.centre()
        self._directions, self._sd = np.ascontiguousarray(fit.directions), fit.sd

    def _turn_by(self, angle: float) -> None:
        self._angle, self.scale = float(angle), math.sin(min(angle, math.pi / 2))

    def _tune_from(self, angle: float, widest: float) -> None:
        self._step, self._widest = StepSizes(angle, self._acceptance, widest), widest
        self._turn_by(angle)

    def _learn(self, chance: float) -> None:
        self._step.learn(chance, 0)
        self._turn_by(self._step.sizes[0])


class InformedCrankNicolson(CrankNicolson):
    """A pCN chain that fits its reference when tuning starts, and reviews it a few times.

    A review does no more than the acceptance since the last one calls for. It may fit again, give
    the reference heavier tails, match it to the draws, or learn a guide.
    """

    def __init__(self, size: int, scale: float, acceptance: float, tune: int) -> None:
        super().__init__(size, scale, acceptance)
        self._reviews, self._count = [int(share * tune) for share in _REVIEWS], 0
        self._reference: Reference | None = None
        self._guide: Guide | None = None
        self._part = StepSizes(0.2, _CLOSE, 0.5)  # of a guided turn
        self._is_exact, self._may_guide, self._unguided_reach = False, True, 0.0
        self._outcomes: list[tuple[float, float]] = []  # chance and angle
        self._draws: list[np.ndarray] = []

    def place(self, target: Likelihood, x: np.ndarray) -> float:
        """Move to `x`, and let the reference follow the other variables."""
        if self._reference is not None:
            self._follow(self._reference, target)
        return super().place(target, x)

    def move(self, target: Likelihood, rng: np.random.Generator, tuning: bool) -> float:
        """Make one proposal, and return its acceptance probability."""
        tuning = tuning and not self._is_exact
        if tuning and self._count in self._reviews:
            with np.errstate(all="ignore"):  # the search may stray where the solver fails
                self._review(target, rng)
        return super().move(target, rng, tuning)

    def settle(self) -> None:
        """End the tuning."""
        super().settle()
        self._part.settle()
        self._outcomes, self._draws = [], []

    def _propose(self, rng: np.random.Generator, tuning: bool) -> tuple[np.ndarray, float]:
        if self._guide is None or rng.random() < _UNGUIDED:
            return super()._propose(rng, tuning)
        u, v = self._fit.stretch(self._z - self._centre, 0.5), rng.standard_normal(len(self.x))
        parts, before = (
            math.ceil(min(self._angle / self._part.sizes[0], _MOST_PARTS)),
            (u @ u, v @ v),
        )
        rise = rotate_guided(self._guide, u, v, self._angle, parts)
        with np.errstate(all="ignore"):
            slowing = (before[1] - v @ v) / 2
            drift = (
                rise + slowing + (before[0] - u @ u) / 2
            )  # zero, if the parts were infinitely many
        has_diverged = not abs(drift) < _DIVERGED  # the same both ways, so refusing is exact
        if tuning:
            self._part.learn(0.0 if has_diverged else math.exp(-abs(drift)), 0)
        if has_diverged:
            return u, -math.inf
        z = self._centre + self._fit.stretch(u, -0.5)
        return z, slowing + (self._z @ self._z - z @ z) / 2

    def _follow(self, reference: Reference, target: Likelihood) -> None:
        fit, self._guide = reference.now(target)
        self._use(fit)

    def _learn(self, chance: float) -> None:
        self._outcomes.append((chance, self._angle))
        super()._learn(chance)
        self._count += 1
        if self._reviews[2] < self._count <= self._reviews[-1]:
            self._draws.append(self._fit.stretch(self._z - self._centre, 0.5))

    def _review(self, target: Likelihood, rng: np.random.Generator) -> None:
        count, fit, was_guided = self._count, self._fit, self._guide is not None
        chances, angles = np.reshape(self._outcomes or [(0.0, 0.0)], (-1, 2)).T
        quality, reach = chances.mean(), np.mean(chances * (1 - np.cos(angles)))
        if len(chances) >= 20 and quality > _EXACT and not (was_guided or target.watched):
            self._is_exact, self._degrees = True, 0.0
            return
        if not was_guided:
            self._unguided_reach = reach
        elif reach < self._unguided_reach:
            self._may_guide = False
        is_poor, is_last = quality < _GOOD, count == self._reviews[-1] > 0
        if is_poor and count <= self._reviews[2]:
            fit = find_mode(target.of_z(target.prior), target.expansion(), self._z, fit, rng)
            self._leap(fit, target, rng)
        elif is_poor and self._draws and not (is_last and was_guided and self._may_guide):
            fit = matching(fit, np.array(self._draws))
        guide = None
        wants_guide = is_poor or (quality < _CLOSE and not was_guided)
        if self._may_guide and wants_guide and 0 < self._reviews[2] <= count and not is_last:
            guide = learn_guide(target.residuals, target.n_residuals, fit, rng)
        if guide or fit is not self._fit or (was_guided and not self._may_guide):
            self._reference = Reference(fit, guide, target)
            self._follow(self._reference, target)
        # Heavier tails keep the chain from sticking where the posterior has more mass.
        self._degrees = 2.0 * len(self._sd) + 8 if count and quality <= _EXACT else 0.0
        overshoots = (
            not count or guide or quality > (_GOOD if self._widest == _OVERSHOOT else _CLOSE)
        )
        widest = _OVERSHOOT if overshoots else math.pi / 2  # it pays only if seldom rejected
        self._tune_from(widest, widest)
        self._outcomes, self._draws = [], []

    def _leap(self, fit: Quadratic, target: Likelihood, rng: np.random.Generator) -> None:
        """Skip the burn-in. The mode itself would mislead the steps of the prior's parameters."""
        z = fit.centre() + fit.stretch(rng.standard_normal(len(self.x)), -0.5)
        x = target.prior.colour(z)
        if (likelihood := target(x)) > self._likelihood:
            self.x, self._z, self._likelihood = x, z, likelihood
