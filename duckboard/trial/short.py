"""The short trial that a new policy has on the robot, before it drives. Imports no MuJoCo."""

import hashlib

from msgspec import Struct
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
from duckboard.trial.results import Cause, Scorecard
from duckboard.trial.run.scenarios import short_course, stages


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
        (fingerprint(), lineup.figures, short_course(lineup), lineup.role, policies),
        lineup.skill and replace(lineup.skill, path=None),
        replace(plan.policy, skill=(), **dict.fromkeys(SLOTS)),
        (plan.action_scale, plan.timings),
        (settings.control, settings.safety, settings.duckboard.guards),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class ShortTrial(Struct, frozen=True):
    lineup: Lineup

    def run(self, report: Report) -> Scorecard:
        from duckboard.trial.run.runner import Runner
        from duckboard.trial.scoring import outings

        course = short_course(self.lineup)
        runner = Runner(self.lineup, report, lanes=len(stages(course)))
        # The long trial's rule, but a board's time is short: only a mishap is played again.
        usual = outings(runner, course, [runner.usual()], progress_to=1)
        while usual[0].falls and len(usual) < judging.OUTINGS and not judging.keeps_falling(usual):
            usual += outings(runner, course, [runner.usual(len(usual))])
        return judging.judge(self.lineup, usual, must_obey=False)


class ShortSearch(Struct, frozen=True):
    fallen: Lineup
    running: Lineup

    def run(self, report: Report) -> tuple[Cause, ...]:
        from duckboard.trial.explain.quick_search import quick_search
        from duckboard.trial.run.runner import Runner

        return quick_search(Runner(self.fallen, report, 1), Runner(self.running, report, 1))
