"""Metropolis-Hastings proposals for a few numbers, learned while tuning."""

import math

import numpy as np
from pymc.step_methods.state import DataClassState, WithSamplingState, dataclass_state

_FIRST_WINDOW = 30
_DEGREES = 5.0
_WALK_ACCEPTANCE = 0.3
_WALK_SHARE = 0.35


@dataclass_state
class ProposalState(DataClassState):
    """What a `Proposal` has learned."""

    centre: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray
    log_step: float
    window: int
    seen: list[np.ndarray]


class Proposal(WithSamplingState):
    """A Student-t fitted to recent draws, used either as it is or to shape a random walk."""

    _state_class = ProposalState

    def __init__(self, size: int) -> None:
        self.centre = np.zeros(size)
        self.root, self.inverse_root = np.eye(size), np.eye(size)
        self.log_step = math.log(0.2)
        self.window = _FIRST_WINDOW
        self.seen: list[np.ndarray] = []

    def prefers_walk(self, rng: np.random.Generator) -> bool:
        """Choose between `walk`, which always makes some headway, and `leap`, which can make more."""
        return self.window == _FIRST_WINDOW or rng.random() < _WALK_SHARE

    def walk(self, x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Propose a point near `x`; return it with the log of the Hastings ratio."""
        return x + math.exp(self.log_step) * (self.root @ rng.standard_normal(len(x))), 0.0

    def leap(self, x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Propose a point independently of `x`; return it with the log of the Hastings ratio."""
        new = rng.standard_normal(len(x)) * math.sqrt(_DEGREES / rng.chisquare(_DEGREES))
        old = self.inverse_root @ (x - self.centre)
        log_ratio = (_DEGREES + len(x)) / 2 * math.log((_DEGREES + new @ new) / (_DEGREES + old @ old))
        return self.centre + self.root @ new, log_ratio

    def learn(self, x: np.ndarray, walked: bool | None) -> None:
        """Take in a tuning draw, and whether a walk, if any, was accepted. Windows double in length."""
        self.seen.append(x)
        if walked is not None:
            self.log_step += (walked - _WALK_ACCEPTANCE) / math.sqrt(len(self.seen))
        if len(self.seen) == self.window:
            covariance = np.atleast_2d(np.cov(self.seen, rowvar=False))
            # Shrinking towards the walk's own spread keeps a stuck window from being singular.
            spread = math.exp(2 * self.log_step) * (self.root**2).sum(1)
            self.root = np.linalg.cholesky(covariance + np.diag(spread) / self.window)
            self.inverse_root = np.linalg.inv(self.root)
            self.centre = np.mean(self.seen, axis=0)
            self.log_step = math.log(1.5 / math.sqrt(len(x)))
            self.window, self.seen = 2 * self.window, []
