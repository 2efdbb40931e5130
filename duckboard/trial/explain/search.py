"""Tries corrections on the twin, each only until it is plain that it does not help."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from duckboard.robot import TRAINED_TWIST
from duckboard.trial import judging
from duckboard.trial.explain import symptoms
from duckboard.trial.explain.corrections import Correction
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import Cause, Run
from duckboard.trial.run.runner import Runner
from duckboard.trial.run.scenarios import (
    FULL_BACK,
    FULL_FORWARD,
    TURN_LEFT,
    TURN_RIGHT,
    Course,
    calm_course,
)
from duckboard.trial.run.scripts import Conditions, Script

_HOPELESS_RAD = math.radians(25)  # sound gaits stay within half of this
_GLANCE_S = 1.6
_FINALISTS = 8
_TILT_WEIGHT = 4.0
_ROUGHNESS_WEIGHT = 2.0
_RARITY_WEIGHT = 0.05
_TRAINED_LOPSIDEDNESS = 2.0  # trained networks had 2.2 to 5
_DULLING_WEIGHT, _MOST_FOR_DULLING = 0.12, 0.28


def search(
    runner: Runner, calm: Sequence[Run], corrections: Sequence[Correction], budget_s: float
) -> tuple[list[tuple[float, Cause]], int]:
    """The causes whose correction makes it pass, each with its cost; and how many were tried."""
    glance, budget = _glance(runner.lineup, calm), budget_s * runner.hz
    tried = 0

    def screen(correction: Correction) -> Script[list[Run] | None]:
        nonlocal tried
        if runner.ticks > budget:
            return None
        tried += 1
        runner.fraction = 0.8 * max(tried / len(corrections), runner.ticks / budget)
        return (yield from passes(glance, corrected(runner, correction)))

    def confirm(correction: Correction) -> Script[list[Run] | None]:
        """Twice, since among so many corrections some stay up by luck."""
        course = calm_course(runner.lineup)
        if (yield from passes(course, corrected(runner, correction, noise=1))) is None:
            return None
        return (yield from passes(course, corrected(runner, correction, noise=2)))

    def costed(
        some: Sequence[Correction], played: list[list[Run] | None]
    ) -> list[tuple[float, Correction]]:
        pairs = zip(some, played, strict=True)
        found = [(_cost(runner, runs, each), each) for each, runs in pairs if runs]
        return sorted(found, key=lambda each: each[0])

    hopeful = costed(corrections, runner.play(map(screen, corrections)))
    finalists = [correction for _, correction in hopeful[:_FINALISTS]]
    mending = costed(finalists, runner.play(map(confirm, finalists), progress_to=1))
    return [(cost, correction.cause("passes")) for cost, correction in mending], tried


def corrected(runner: Runner, correction: Correction, noise: int = 0) -> Conditions:
    # A move may lean far, but is judged only at its end.
    return replace(runner.usual(noise), network=correction, fallen_rad=_HOPELESS_RAD)


def passes(course: Course, conditions: Conditions) -> Script[list[Run] | None]:
    """Its runs, unless one of them fails."""
    runs: list[Run] = []
    for scenario in course:
        runs.append((yield scenario, conditions))
        if runs[-1].mishap or judging.disobedience(runs):
            return None
    return runs


def _glance(lineup: Lineup, calm: Sequence[Run]) -> Course:
    """The start of each deciding scenario, those that went worst in `calm` first."""
    if lineup.role == "stand":
        return (replace(calm_course(lineup)[0], seconds=2 * _GLANCE_S),)
    if lineup.role != "walk":
        return calm_course(lineup)
    shares = {run.scenario: -math.inf if run.mishap else run.share or 0 for run in calm}
    deciding = sorted(
        (FULL_FORWARD, FULL_BACK, TURN_LEFT, TURN_RIGHT), key=lambda s: shares[s.name]
    )
    return tuple(replace(scenario, seconds=_GLANCE_S, lead_s=0.0) for scenario in deciding)


def _cost(runner: Runner, runs: Sequence[Run], correction: Correction) -> float:
    """The lower, the likelier that the correction undoes the true mistake.

    A policy does best on what it was trained for, so the true correction tracks closely, upright
    and smoothly. One that merely dulls a wrong sensor can track as well, and is marked down.
    """
    runner.beat()
    poorness = sum(map(_poorness, runs)) / len(runs)
    lopsided = math.log(symptoms.lopsidedness(runner.network(correction)) / _TRAINED_LOPSIDEDNESS)
    dulling = min(max(_DULLING_WEIGHT * lopsided, 0), _MOST_FOR_DULLING)
    return math.log(poorness + 1e-6) + dulling + _RARITY_WEIGHT * correction.rarity


def _poorness(run: Run) -> float:
    speeds = zip(run.reached or run.asked, run.asked, TRAINED_TWIST, strict=True)
    astray = math.hypot(*((reached - asked) / full for reached, asked, full in speeds))
    return astray + _TILT_WEIGHT * run.tilt + _ROUGHNESS_WEIGHT * run.roughness
