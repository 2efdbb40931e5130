"""The whole trial of one policy: calm scenarios for the verdict, then other bodies and limits."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from duckboard.bodies.twin.figures import Figures
from duckboard.errors import Notice
from duckboard.policy.task import Report
from duckboard.robot import TRAINED_TWIST
from duckboard.trial import judging
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import Judgement, Limits, Outing, Scorecard
from duckboard.trial.run import scripts
from duckboard.trial.run.scenarios import GETTING_UP, Course, calm_course, stages
from duckboard.trial.run.scripts import Conditions, Script

if TYPE_CHECKING:
    from duckboard.trial.run.runner import Runner

# Sound walks fall on some bodies at the corners of training's ranges, and under small pushes there.
_BRITTLE_SHARE = 0.7
_WEAK_PUSH = 0.1
_STARTS = {"start_forward": (0, 1), "start_back": (0, -1), "start_turn": (2, 1)}
_LATE_START_SHARE = 0.5  # of the most that training asks


class FullTrial(Struct, frozen=True):
    lineup: Lineup
    bodies: int
    seed: int = 0
    film: bool = False

    def run(self, report: Report) -> Scorecard:
        from duckboard.trial.run.runner import Runner

        lineup = self.lineup
        runner, course = Runner(lineup, report), calm_course(lineup)
        repeats = [runner.usual(noise) for noise in range(judging.OUTINGS)]
        repeats[0] = replace(repeats[0], film=self.film)
        card = judging.judge(lineup, outings(runner, course, repeats, 1 / (1 + self.bodies)))
        warnings = (*runner.model_warnings(), *card.warnings)
        card = replace(card, warnings=warnings, tuning=runner.tuning)
        if card.verdict is not Judgement.PASSED:
            return card
        if lineup.role == "walk":
            (starts,) = _limits(runner, repeats[:1], starts_only=True)
            card = replace(card, usual=(replace(card.usual[0], limits=starts), *card.usual[1:]))
        if lineup.role in ("walk", "stand"):
            risen = runner.play(scripts.stays_up((each,), repeats[0]) for each in GETTING_UP)
            sides = (each.name for each, up in zip(GETTING_UP, risen, strict=True) if up)
            card = replace(card, gets_up=tuple(sides))
        bodies = varied_bodies(self.bodies, self.seed, lineup.figures)
        played = zip(outings(runner, course, bodies, 0.4), _limits(runner, bodies), strict=True)
        card = replace(card, varied=tuple(replace(each, limits=limits) for each, limits in played))
        return replace(card, warnings=(*warnings, *_late_starts(card), *_frailties(card)))


def varied_bodies(count: int, seed: int, robot: Figures | None) -> list[Conditions]:
    """The same for every policy. Of one particular robot, only the floor and the battery vary."""
    random, bodies = Random(seed), []
    for number in range(1, count + 1):
        figures = Figures.draw(random)
        if robot:
            figures = replace(robot, floor_friction=figures.floor_friction, volts=figures.volts)
        bodies.append(Conditions(f"body {number}", figures, random.getrandbits(31)))
    return bodies


def outings(
    runner: "Runner", course: Course, bodies: Sequence[Conditions], progress_to: float | None = None
) -> list[Outing]:
    parts = stages(course)
    # Each stage has noise of its own, or all would begin with the same half second.
    played = iter(
        runner.play(
            (
                scripts.through(part, replace(body, noise=body.noise * len(parts) + number))
                for body in bodies
                for number, part in enumerate(parts)
            ),
            progress_to,
        )
    )
    return [Outing(tuple(run for _ in parts for run in next(played))) for _ in bodies]


def _limits(
    runner: "Runner", bodies: Sequence[Conditions], starts_only: bool = False
) -> list[Limits]:
    lineup = runner.lineup

    def searches(body: Conditions) -> Iterator[tuple[str, Script[float | None]]]:
        walks = lineup.role == "walk"
        if lineup.role in ("walk", "stand") and not starts_only:
            # Where a stand policy would take over, a walk has to be on the move to be pushed.
            yield "largest_push", scripts.largest_push(body, walking=lineup.has_balancer)
            yield "largest_delay", scripts.largest_delay(body, walking=walks)
        for key, (axis, sign) in _STARTS.items() if walks else ():
            yield key, scripts.starting_speed(axis, sign, body)

    wanted = [dict(searches(body)) for body in bodies]
    every = (script for each in wanted for script in each.values())
    found = iter(runner.play(every, None if starts_only else 1))
    return [Limits(**{key: next(found) for key in each}) for each in wanted]


def _late_starts(card: Scorecard) -> Iterator[Notice]:
    limits = card.usual[0].limits
    late = [
        f"{name} from {speed:.2f} {unit}"
        for name, speed, most, unit in (
            ("forward", limits.start_forward, TRAINED_TWIST[0], "m/s"),
            ("back", limits.start_back, TRAINED_TWIST[0], "m/s"),
            ("turning", limits.start_turn, TRAINED_TWIST[2], "rad/s"),
        )
        if speed and _LATE_START_SHARE * most < speed <= most
    ]
    if late:
        yield Notice(
            "trial.late_start", f"it stands still at slow commands, and starts {', '.join(late)}"
        )


def _frailties(card: Scorecard) -> Iterator[Notice]:
    fallen = [run for outing in card.varied for run in outing.runs if run.mishap]
    bodies = len({run.body for run in fallen})
    if bodies > _BRITTLE_SHARE * len(card.varied):
        scenarios = ", ".join(dict.fromkeys(run.scenario for run in fallen))
        text = f"it fell on {bodies} of {len(card.varied)} varied bodies ({scenarios})"
        yield Notice("trial.varied_bodies", text)
    pushes = [push for each in card.varied if (push := each.limits.largest_push) is not None]
    if sum(push < _WEAK_PUSH for push in pushes) > _BRITTLE_SHARE * len(pushes):
        yield Notice("trial.pushes", f"a push of {_WEAK_PUSH} m/s fells it on most varied bodies")
