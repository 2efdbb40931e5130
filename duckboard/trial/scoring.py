"""The whole trial of one policy: calm scenarios for the verdict, then other bodies and pushes."""

import cmath
import math
from dataclasses import dataclass, replace
from random import Random
from typing import TYPE_CHECKING

from duckboard.bodies.twin.figures import Figures
from duckboard.errors import Notice
from duckboard.policy.task import Report
from duckboard.trial import judging
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import Judgement, Scorecard
from duckboard.trial.scenarios import STILL, Course, Scenario, calm_course

if TYPE_CHECKING:
    from duckboard.trial.runner import Runner

BODIES = 4
PUSHES = tuple(tenths / 10 for tenths in range(1, 11))  # m/s, added to the trunk's velocity
_SIDES = 4
_RECOVERY_S = 1.5
_WEAK_PUSH = 0.2
_STROLL = (0.15, 0.0, 0.0)


@dataclass(frozen=True)
class FullTrial:
    lineup: Lineup
    seed: int = 0
    film: bool = False

    def run(self, report: Report) -> Scorecard:
        from duckboard.trial.runner import Runner

        lineup, random = self.lineup, Random(self.seed)
        runner, course = Runner(lineup, report), calm_course(lineup)
        card = judging.judge(lineup, tuple(runner.play(course, film=self.film)))
        card = replace(card, warnings=(*runner.model_warnings(), *card.warnings))
        if card.verdict is Judgement.INCONCLUSIVE:
            return card
        for number in range(1, BODIES + 1):
            runner.fraction = number / (BODIES + 2)
            runs = runner.play(course, (f"body {number}", Figures.draw(random)))
            card = replace(card, varied=(*card.varied, *runs))
        if lineup.role in ("walk", "stand"):
            runner.fraction = (BODIES + 1) / (BODIES + 2)
            card = replace(card, largest_push=_largest_push(runner, random))
        if card.verdict is Judgement.PASSED:
            card = replace(card, warnings=(*card.warnings, *_frailties(card)))
        return card


def pushes(lineup: Lineup, speed: float, random: Random) -> Course:
    """From each side, at some moment of the stride."""
    # Where a stand policy would take over, a walk has to be on the move to be the one pushed.
    twist = _STROLL if lineup.has_balancer else STILL
    course: list[Scenario] = []
    for side in range(_SIDES):
        push = cmath.rect(speed, side * math.tau / _SIDES)
        course += (
            Scenario("before a push", random.uniform(0.8, 1.3), twist),
            Scenario("push", _RECOVERY_S, twist, carries_on=True, push=(push.real, push.imag)),
        )
    return tuple(course)


def _largest_push(runner: "Runner", random: Random) -> float:
    survived = 0.0
    for speed in PUSHES:
        if any(run.mishap for run in runner.play(pushes(runner.lineup, speed, random))):
            break
        survived = speed
    return survived


def _frailties(card: Scorecard) -> list[Notice]:
    found = []
    if fallen := [run for run in card.varied if run.mishap]:
        bodies = len({run.body for run in fallen})
        scenarios = ", ".join(dict.fromkeys(run.scenario for run in fallen))
        text = f"it fell on {bodies} of {BODIES} varied bodies ({scenarios})"
        found.append(Notice("trial.varied_bodies", text))
    if card.largest_push is not None and card.largest_push < _WEAK_PUSH:
        text = f"a push of {card.largest_push + PUSHES[0]:.1f} m/s fells it"
        found.append(Notice("trial.pushes", text))
    return found
