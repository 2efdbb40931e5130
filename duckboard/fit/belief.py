"""Weighs what the recordings say against a prior that prefers few faults. Linear algebra only."""

import math
from typing import Self

import numpy as np
from msgspec import Struct

from duckboard.bodies.body import Floats
from duckboard.bodies.twin.model import LONGEST_STEP_S
from duckboard.fit import unknowns
from duckboard.fit.unknowns import CAUSE_DIRECTIONS, DELAY, HIGHEST, LOWEST, SCALE, USUAL

LEAST_SUPPORT = 4.0
"""The logarithm of the odds that a cause needs, before it is used to explain a recording."""
_MOST_CAUSES = 8
# On robots whose figures are known, the errors are about twice what the slopes promise.
_UNDERSTATED = 2.0
_DELAY_STEP_MS = LONGEST_STEP_S * 1000


class Evidence(Struct, frozen=True):
    """The recordings' likelihood, as a Gaussian."""

    information: Floats
    pull: Floats
    """The information times the likeliest vector's distance from the usual one."""

    def doubted(self, share: float) -> Self:
        return type(self)(self.information * share, self.pull * share)

    def pinned(self, index: int, value: float) -> Self:
        weight = 1e6 / SCALE[index] ** 2
        information, pull = self.information.copy(), self.pull.copy()
        information[index, index] += weight
        pull[index] += weight * (value - USUAL[index])
        return type(self)(information, pull)


class Belief:
    """What follows if only those causes, as indices of `CAUSES`, are far from the usual."""

    def __init__(self, evidence: Evidence, causes: tuple[int, ...] = ()) -> None:
        self.evidence, self.causes = evidence, causes
        wide = CAUSE_DIRECTIONS[list(causes)]
        self._prior = prior = unknowns.SOUND_COVARIANCE + wide.T @ wide
        gain = np.eye(len(USUAL)) + evidence.information @ prior
        self._unexplained = np.linalg.solve(gain, evidence.pull)
        self._sharpness = np.linalg.solve(gain, evidence.information)
        self.mean: Floats = USUAL + prior @ self._unexplained
        self.covariance: Floats = prior - prior @ self._sharpness @ prior
        fit = evidence.pull @ (self.mean - USUAL) - np.linalg.slogdet(gain)[1]
        self.score = float(fit / 2 - LEAST_SUPPORT * len(causes))
        """The logarithm of its probability, but for a constant."""

    def supports(self) -> Floats:
        """For each cause, the logarithm of the odds for adding it."""
        pulls = CAUSE_DIRECTIONS @ self._unexplained
        sharp = np.einsum("ci,ij,cj->c", CAUSE_DIRECTIONS, self._sharpness, CAUSE_DIRECTIONS)
        odds: Floats = (pulls**2 / (1 + sharp) - np.log1p(sharp)) / 2
        odds[list(self.causes)] = -np.inf
        return odds

    def adding(self, cause: int) -> "Belief":
        return Belief(self.evidence, (*self.causes, cause))

    def bolder(self, barred: tuple[int, ...] = ()) -> "Belief":
        """With the best supported of the other causes too."""
        supports = self.supports()
        supports[list(barred)] = -np.inf
        return self.adding(int(supports.argmax()))

    def without(self, cause: int) -> "Belief":
        return Belief(self.evidence, tuple(other for other in self.causes if other != cause))

    def surprise(self, vector: Floats) -> float:
        """Its squared distance from the usual, in the prior's spreads, plus a toll per cause."""
        distance = (vector - USUAL) @ np.linalg.solve(self._prior, vector - USUAL)
        return float(distance + 3 * LEAST_SUPPORT * len(self.causes))

    def spread(self, direction: Floats) -> float:
        return _UNDERSTATED * math.sqrt(max(float(direction @ self.covariance @ direction), 0))

    def uncertainty(self, index: int) -> float:
        """Of one unknown, in its own unit, with no credit for the belief that it is sound."""
        unknown, belief = unknowns.UNKNOWNS[index], self
        if unknown in unknowns.CAUSES and unknowns.CAUSES.index(unknown) not in self.causes:
            belief = self.adding(unknowns.CAUSES.index(unknown))
        spread = belief.spread(np.eye(len(USUAL))[index])
        is_factor = unknowns.KINDS[unknown.figure].is_factor
        return spread * float(np.exp(self.mean[index])) if is_factor else spread

    def possible_mean(self) -> Floats:
        """The likeliest vector that the twin can take: within bounds, and a whole delay."""
        delay = round(self.mean[DELAY] / _DELAY_STEP_MS) * _DELAY_STEP_MS
        belief = Belief(self.evidence.pinned(DELAY, max(delay, 0)), self.causes)
        for _ in range(3):
            evidence, within = belief.evidence, belief.mean.clip(LOWEST, HIGHEST)
            for index in np.flatnonzero(np.abs(within - belief.mean) > SCALE / 100):
                evidence = evidence.pinned(int(index), within[index])
            belief = Belief(evidence, self.causes)
        mean = belief.mean.copy()
        mean[DELAY] = delay
        return mean.clip(LOWEST, HIGHEST)


def likeliest(evidence: Evidence, barred: tuple[int, ...] = ()) -> Belief:
    """Add, drop or exchange one cause at a time, while that makes the recordings likelier."""

    best = Belief(evidence)
    while True:
        fewer = [best.without(cause) for cause in best.causes]
        others = [*fewer, *(each.bolder(barred) for each in fewer)]
        if len(best.causes) < _MOST_CAUSES:
            others.append(best.bolder(barred))
        better = max(others, key=lambda belief: belief.score)
        if not better.score > best.score + 1e-3:
            return best
        best = better
