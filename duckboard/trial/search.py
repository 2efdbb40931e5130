"""Tries corrections on the twin, each only until it is plain that it does not help."""

import math
from collections.abc import Sequence
from dataclasses import replace

from duckboard.trial import judging, symptoms
from duckboard.trial.corrections import Correction
from duckboard.trial.results import Run
from duckboard.trial.runner import Runner
from duckboard.trial.scenarios import BACK, FORWARD, TURN_LEFT, TURN_RIGHT, Course

HOPELESS_RAD = math.radians(25)  # sound gaits stay within half of this
_GLANCE_S = 1.6
_FULL_SPEEDS = (0.3, 0.3, 1.0)
_TILT_WEIGHT = 4.0
_ROUGHNESS_WEIGHT = 2.0
_RARITY_WEIGHT = 0.05
_TRAINED_LOPSIDEDNESS = 2.0  # trained networks had 2.2 to 5
_DULLING_WEIGHT, _MOST_FOR_DULLING = 0.12, 0.28


def glance(runner: Runner, calm: Sequence[Run]) -> Course:
    """The start of each deciding scenario, those that went worst in `calm` first."""
    if runner.lineup.role != "walk":
        return ()
    shares = {run.scenario: -math.inf if run.mishap else run.share or 0 for run in calm}
    deciding = sorted((FORWARD, BACK, TURN_LEFT, TURN_RIGHT), key=lambda s: shares[s.name])
    return tuple(replace(scenario, seconds=_GLANCE_S, lead_s=0.0) for scenario in deciding)


def passes(runner: Runner, course: Course, correction: Correction) -> list[Run] | None:
    """Its runs, unless one of them fails."""
    runs: list[Run] = []
    for run in runner.play(course, network=runner.network(correction), fallen_rad=HOPELESS_RAD):
        runs.append(run)
        if run.mishap or judging.disobedience(runs):
            return None
    return runs


def cost(runner: Runner, runs: Sequence[Run], correction: Correction) -> float:
    """The lower, the likelier that the correction undoes the true mistake.

    A policy does best on what it was trained for, so the true correction tracks closely, upright
    and smoothly. One that merely dulls a wrong sensor can track as well, and is marked down.
    """
    poorness = sum(map(_poorness, runs)) / len(runs)
    lopsided = math.log(symptoms.lopsidedness(runner.network(correction)) / _TRAINED_LOPSIDEDNESS)
    dulling = min(max(_DULLING_WEIGHT * lopsided, 0), _MOST_FOR_DULLING)
    return math.log(poorness + 1e-6) + dulling + _RARITY_WEIGHT * correction.rarity


def _poorness(run: Run) -> float:
    speeds = zip(run.reached or run.asked, run.asked, _FULL_SPEEDS, strict=True)
    astray = math.hypot(*((reached - asked) / full for reached, asked, full in speeds))
    return astray + _TILT_WEIGHT * run.tilt + _ROUGHNESS_WEIGHT * run.roughness
