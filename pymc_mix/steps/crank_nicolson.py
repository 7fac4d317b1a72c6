"""The pCN chain (Cotter, Roberts, Stuart and White 2013), about a reference that tuning learns.

A proposal turns the state by an angle towards a fresh draw from the reference, and so leaves the
reference unchanged. It is accepted on the posterior's density relative to the reference. At a right
angle it is an independent draw, and beyond that it overshoots, which makes means more precise.
"""

import math

import numpy as np

from pymc_mix.jit import inner, kernel, summing
from pymc_mix.step_sizes import StepSizes
from pymc_mix.steps.gaussians import Quadratic
from pymc_mix.steps.laplace import find_mode
from pymc_mix.steps.likelihood import Likelihood
from pymc_mix.steps.reference import Reference, matching

_WIDEST_ANGLE = 2 * math.pi / 3  # a correlation of -1/2: means gain 3 times, variances lose 40%
_REFITS, _MATCHES = (0.05, 0.15), (0.45, 0.9)  # shares of the tuning
_EXACT, _GOOD = 0.995, 0.8  # mean acceptance at the widest angle


@summing
def _along(directions: np.ndarray, k: int, v: np.ndarray) -> float:
    total = 0.0
    for i in range(len(v)):
        total += directions[k, i] * v[i]
    return total


@inner
def _weigh(
    z: np.ndarray, offset: np.ndarray, directions: np.ndarray, sd: np.ndarray, degrees: float
) -> tuple[float, float]:
    """Return log(prior / reference) at z, and its squared distance along the directions."""
    log_ratio = distance = 0.0
    for i in range(len(z)):
        log_ratio += offset[i] ** 2 - z[i] ** 2
    for k in range(len(sd)):
        part = _along(directions, k, offset) ** 2
        log_ratio, distance = log_ratio - part, distance + part / sd[k] ** 2
    tails = (degrees + len(sd)) * math.log1p(distance / degrees) if degrees else distance
    return (log_ratio + tails) / 2, distance


@kernel
def _propose(
    z: np.ndarray,
    centre: np.ndarray,
    directions: np.ndarray,
    sd: np.ndarray,
    degrees: float,
    angle: float,
    chi2: float,
    noise: np.ndarray,
) -> float:
    """Turn standard Normal `noise` into the proposal; return the change in log(prior / reference).

    With `degrees`, the reference is Student-t along its directions: a Normal whose width is first
    drawn given z, from `chi2`.
    """
    size, keep, turn = len(z), math.cos(angle), math.sin(angle)
    offset = np.empty(size)
    for i in range(size):
        offset[i] = z[i] - centre[i]
    before, distance = _weigh(z, offset, directions, sd, degrees)
    width = math.sqrt((degrees + distance) / chi2) if degrees else 1.0
    for k in range(len(sd)):
        change = (width * sd[k] - 1) * _along(directions, k, noise)
        for i in range(size):
            noise[i] += change * directions[k, i]
    for i in range(size):
        offset[i] = keep * offset[i] + turn * noise[i]
        noise[i] = centre[i] + offset[i]
    return _weigh(noise, offset, directions, sd, degrees)[0] - before


def compile_kernel() -> None:
    """Compile the proposal now, so that forked chains inherit it."""
    z = np.zeros(1)
    _propose(z, z, z[None], z + 1, 0.0, 1.0, 1.0, z.copy())


class CrankNicolson:
    """A pCN chain. Its reference is the prior, unless it is `informed` and has `tune` draws."""

    def __init__(
        self, size: int, scale: float, acceptance: float, tune: int, informed: bool
    ) -> None:
        self._informed, self._acceptance, self._count = informed, acceptance, 0
        self._refits = [int(share * tune) for share in _REFITS]
        self._matches = [int(share * tune) for share in _MATCHES]
        self._reference: Reference | None = None
        self._degrees, self._is_exact = 0.0, False
        self._use(Quadratic.flat(size))
        self._begin_window(math.asin(scale), math.pi / 2)

    def place(self, target: Likelihood, x: np.ndarray) -> float:
        """Move to `x`, and return its log likelihood. The reference follows the other variables."""
        if target.others or self._reference is None or not np.array_equal(x, self.x):
            self._likelihood = target(x)
        self.x, self._z = x, target.prior.whiten(x)
        if self._reference is not None:
            self._use(self._reference.now(target))
        return self._likelihood

    def move(self, target: Likelihood, rng: np.random.Generator, tuning: bool) -> float:
        """Make one proposal, and return its acceptance probability."""
        if tuning and self._informed:
            self._improve(target, rng)
        z, degrees = rng.standard_normal(len(self.x)), self._degrees
        chi2 = rng.chisquare(degrees + len(self._sd)) if degrees else 1.0
        log_ratio = _propose(
            self._z, self._centre, self._directions, self._sd, degrees, self._angle, chi2, z
        )
        x = target.prior.colour(z)
        likelihood = target(x)
        chance = math.exp(min(likelihood - self._likelihood + log_ratio, 0.0))
        if rng.random() < chance:
            self.x, self._z, self._likelihood = x, z, likelihood
        if tuning and not self._is_exact:
            self._learn(chance)
        return chance

    def settle(self) -> None:
        """End the tuning."""
        self._step.settle()
        self._turn_by(self._step.sizes[0])
        self._chances, self._draws = [], []

    def _use(self, fit: Quadratic) -> None:
        self._fit, self._centre = fit, fit.centre()
        self._directions, self._sd = np.ascontiguousarray(fit.directions), fit.sd

    def _turn_by(self, angle: float) -> None:
        self._angle, self.scale = float(angle), math.sin(min(angle, math.pi / 2))

    def _begin_window(self, angle: float, widest: float) -> None:
        self._step = StepSizes(angle, self._acceptance, widest)
        self._turn_by(angle)
        self._chances: list[float] = []
        self._draws: list[np.ndarray] = []

    def _learn(self, chance: float) -> None:
        self._step.learn(chance, 0)
        self._turn_by(self._step.sizes[0])
        self._chances.append(chance)
        if self._informed and self._refits[-1] < self._count <= self._matches[-1]:
            self._draws.append(self._fit.stretch(self._z - self._centre, 0.5))

    def _improve(self, target: Likelihood, rng: np.random.Generator) -> None:
        """Fit the reference at the start; if it proves inexact, refit it, and match it to draws."""
        count, self._count = self._count, self._count + 1
        if self._is_exact or (count and count not in self._refits + self._matches):
            return
        quality = np.mean(self._chances) if len(self._chances) >= 10 else 0.0
        if quality > _EXACT and not target.watched:
            self._is_exact = True
            return
        if quality < _GOOD and count <= self._refits[-1]:
            self._adopt(target, self._refit(target, rng))
            self._leap(target, rng)
        elif quality < _GOOD and self._draws:
            self._adopt(target, matching(self._fit, np.array(self._draws)))
        # Heavier tails keep the chain from sticking where the posterior has more mass.
        self._degrees = 2.0 * len(self._sd) + 8 if count and quality <= _EXACT else 0.0
        self._begin_window(_WIDEST_ANGLE, _WIDEST_ANGLE)

    def _refit(self, target: Likelihood, rng: np.random.Generator) -> Quadratic:
        with np.errstate(all="ignore"):
            return find_mode(target.of_z(target.prior), target.expansion(), self._z, self._fit, rng)

    def _adopt(self, target: Likelihood, fit: Quadratic) -> None:
        self._reference = Reference(fit, target)
        self._use(fit)

    def _leap(self, target: Likelihood, rng: np.random.Generator) -> None:
        """Skip the burn-in. The mode itself would mislead the steps of the prior's parameters."""
        z = self._centre + self._fit.stretch(rng.standard_normal(len(self.x)), -0.5)
        x = target.prior.colour(z)
        if (likelihood := target(x)) > self._likelihood:
            self.x, self._z, self._likelihood = x, z, likelihood
