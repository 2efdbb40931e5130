"""A scorecard's scores: a figure for each body, and their mean with its interval."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, stdev
from typing import Literal

from msgspec import Struct

from duckboard.trial.results import Outing, Run, Scorecard
from duckboard.trial.run import scenarios

Samples = list[float | None]
"""One for each body, in their order. None is a body on which it fell too soon to tell."""
# Student's t for a 95 % interval, from two samples up.
_STUDENT = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)
_STRAIGHT = scenarios.FORWARD.name, scenarios.FULL_FORWARD.name


class Estimate(Struct, frozen=True):
    value: float
    interval: float | None = None
    """The true mean is within this of the value, 19 times in 20. None from one sample."""

    @classmethod
    def of(cls, samples: Iterable[float | None]) -> "Estimate | None":
        known = [sample for sample in samples if sample is not None]
        if (count := len(known)) < 2:
            return cls(known[0]) if known else None
        student = _STUDENT[count - 2] if count - 2 < len(_STUDENT) else 1.96 + 2.6 / (count - 1)
        return cls(fmean(known), student * stdev(known) / math.sqrt(count))


class Score(Struct, frozen=True):
    key: str
    name: str
    unit: str
    decimals: int
    measure: Callable[[Outing], float | None]
    best: Literal["high", "low", "zero"] | None = None
    """None for a score that does not rank."""
    margin: float = 0.0
    """A smaller difference is none that an author would choose by."""
    on: Literal["usual", "varied", "either"] = "either"
    """Which bodies. `either` is the varied ones, where it was tried on any."""
    summed: bool = False

    def samples(self, card: Scorecard) -> Samples:
        bodies = {"usual": card.usual, "varied": card.varied, "either": card.varied or card.usual}
        return [self.measure(outing) for outing in bodies[self.on]]

    def estimate(self, card: Scorecard) -> Estimate | None:
        samples = self.samples(card)
        scale = len(samples) if self.summed else 1
        return Estimate.of(sample and sample * scale for sample in samples)

    def text(self, estimate: Estimate | None, sign: str = "") -> str:
        if estimate is None:
            return "-"
        spread = "" if estimate.interval is None else f"±{estimate.interval:.{self.decimals}f}"
        return f"{estimate.value:{sign}z.{self.decimals}f}{spread}"


def _mean_of(
    figure: Callable[[Run], float | None], names: Sequence[str] = ()
) -> Callable[[Outing], float | None]:
    """Over the runs with no mishap, and of those names if any are given."""

    def measure(outing: Outing) -> float | None:
        runs = (r for r in outing.runs if not r.mishap and (not names or r.scenario in names))
        known = [value for value in map(figure, runs) if value is not None]
        return fmean(known) if known else None

    return measure


def _reached(axis: int, *names: str) -> Callable[[Outing], float | None]:
    return _mean_of(lambda run: run.reached[axis] if run.reached else None, names)


def _limit(
    key: str, name: str, unit: str, decimals: int, best: Literal["high", "low"], margin: float
) -> Score:
    return Score(key, name, unit, decimals, lambda o: getattr(o.limits, key), best, margin)


def _speed(scenario: scenarios.Scenario) -> Score:
    axis = next(axis for axis, speed in enumerate(scenario.twist) if speed)
    key, unit = scenario.name.replace(" ", "_"), "rad/s" if axis == 2 else "m/s"
    return Score(key, scenario.name, unit, 2, _reached(axis, scenario.name), on="usual")


def _falls(outing: Outing) -> float:
    return outing.falls


_tracking = _mean_of(lambda run: None if run.share is None else 1 - abs(1 - run.share))
SCORES = {
    score.key: score
    for score in (
        Score("falls", "falls", "", 0, _falls, on="usual", summed=True),
        # Those that rank, in the order in which they decide.
        Score("varied_falls", "falls on varied bodies", "", 0, _falls, "low", 0.3, "varied", True),
        Score("drift_turning", "drift, turning", "rad/s", 2, _reached(2, *_STRAIGHT), "zero", 0.06),
        Score("drift_sideways", "drift, sideways", "m/s", 2, _reached(1, *_STRAIGHT), "zero", 0.02),
        Score("tracking", "tracking", "", 2, _tracking, "high", 0.03),
        _limit("start_forward", "start, forward", "m/s", 2, "low", 0.04),
        _limit("start_back", "start, back", "m/s", 2, "low", 0.04),
        _limit("start_turn", "start, turning", "rad/s", 2, "low", 0.1),
        _limit("largest_push", "largest push", "m/s", 2, "high", 0.05),
        _limit("largest_delay", "largest delay", "ms", 0, "high", 5),
        Score("roughness", "roughness", "rad", 3, _mean_of(lambda r: r.roughness), "low", 0.01),
        # The rest only inform.
        Score("effort", "effort", "N m", 3, _mean_of(lambda run: run.effort)),
        *(_speed(scenario) for scenario in scenarios.WALK if any(scenario.twist)),
    )
}
HEADLINES = {
    "varied_falls": "falls",
    "drift_turning": "drift",
    "tracking": "tracking",
    "start_forward": "start",
    "largest_push": "push",
    "largest_delay": "delay",
}
"""The scores that fit in a policy's row, with their headings."""


def estimates(card: Scorecard) -> dict[str, Estimate | None]:
    """None is a score that it did not get to."""
    return {key: score.estimate(card) for key, score in SCORES.items()}
