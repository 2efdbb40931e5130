"""The short trial that a new policy has on the robot, before it drives. Imports no MuJoCo."""

import hashlib
from dataclasses import dataclass

from msgspec.structs import replace

from duckboard.bodies.twin.engine import fingerprint
from duckboard.config.settings import SLOTS
from duckboard.errors import Fault, RobotFault
from duckboard.model.errors import HarmfulPolicy
from duckboard.policy.gate import Gate
from duckboard.policy.task import Report
from duckboard.slots.tuning import UNTUNED
from duckboard.trial import judging
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import Cause, Run, Scorecard
from duckboard.trial.scenarios import length_s, short_course

BUDGET_S = 30.0
"""Of simulated time: for the new policy, the one that runs, and the cause, all together."""


class UnfinishedTrial(RobotFault):
    code = "trial.unfinished"


def short_trial(gate: Gate, lineup: Lineup, report: Report | None = None) -> Scorecard:
    """It fails only by a mishap. One that does not finish has proved nothing, and raises."""
    if reason := judging.obstacle(lineup, short_course(lineup)):
        return judging.unjudged(lineup, reason)
    try:
        return gate.run(ShortTrial(lineup), report, background=True)
    except HarmfulPolicy:
        raise
    except Fault as fault:
        raise UnfinishedTrial(
            f"its trial on the twin did not finish: {fault}",
            expected="a trial that runs to its end",
            found=fault.found,
            fix=f"try again; if it recurs, {fault.fix}. `--no-trial` goes without the trial",
            path=lineup.policy.path,
        ) from None


def likely_causes(
    gate: Gate, fallen: Lineup, running: Lineup, report: Report | None = None
) -> tuple[Cause, ...]:
    """Why `fallen` falls where `running` stays up, best first; none if the search cannot run."""
    try:
        return gate.run(ShortSearch(fallen, running), report, background=True)
    except Fault:
        return ()


def trial_key(lineup: Lineup) -> str:
    """The same for two short trials that must come out the same, wherever their files lie."""
    plan, settings = lineup.slots.plan, lineup.settings
    policies = [
        (role, each.opened.digest, lineup.tunings.get(role, UNTUNED))
        for role, each in lineup.slots.outcomes.items()
        if each.opened
    ]
    parts = (
        (fingerprint(), short_course(lineup), lineup.role, policies),
        lineup.skill and replace(lineup.skill, path=None),
        replace(plan.policy, skill=(), **dict.fromkeys(SLOTS)),
        (plan.action_scale, plan.timings),
        (settings.control, settings.safety, settings.duckboard.guards),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True)
class ShortTrial:
    lineup: Lineup

    def run(self, report: Report) -> Scorecard:
        from duckboard.trial.runner import Runner

        runner, course = Runner(self.lineup, report), short_course(self.lineup)
        runs: list[Run] = []
        for run in runner.play(course):
            runs.append(run)
            runner.fraction = len(runs) / len(course)
            if run.mishap:
                break
        return judging.judge(self.lineup, tuple(runs), must_obey=False)


@dataclass(frozen=True)
class ShortSearch:
    fallen: Lineup
    running: Lineup

    def run(self, report: Report) -> tuple[Cause, ...]:
        from duckboard.trial.hunches import follow_hunches
        from duckboard.trial.runner import Runner

        # The two trials took at most their courses, and each new twin is tested for a tick.
        spent_s = sum(
            length_s(short_course(each)) + 2 / each.settings.control.hz
            for each in (self.fallen, self.running)
        )
        fallen, running = Runner(self.fallen, report), Runner(self.running, report)
        return follow_hunches(fallen, running, BUDGET_S - spent_s)
