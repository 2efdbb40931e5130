"""Trials in the test's own process, which spares each test the start of a throwaway one."""

import json

from msgspec.structs import replace

from duckboard.config.settings import Settings
from duckboard.policy.examination import Examination, examine
from duckboard.slots.plan import plan_slots
from duckboard.slots.validation import Outcome, Validation
from duckboard.trial import judging
from duckboard.trial.lineup import Lineup
from duckboard.trial.run.runner import Runner
from duckboard.trial.run.scenarios import calm_course
from duckboard.trial.scoring import outings
from tests.support.commands import duckboard


def lineup(path, role="walk", settings=None, tunings=None, figures=None, **others):
    settings, files = settings or Settings(), {role: path, **others}
    plan = plan_slots(replace(settings.policy, **{slot: str(file) for slot, file in files.items()}))
    outcomes = {
        slot: Outcome(choices[0], examine(Examination(files[slot])) if slot in files else None)
        for slot, choices in plan.choices.items()
    }
    return Lineup.of(role, Validation(plan, outcomes), settings, tunings, figures=figures)


def unheard(progress):
    pass


def calm_card(lineup):
    """The verdict, with no scores from other bodies."""
    runner = Runner(lineup, unheard)
    bodies = [runner.usual(noise) for noise in range(judging.OUTINGS)]
    return judging.judge(lineup, outings(runner, calm_course(lineup), bodies))


def codes(notices):
    return [notice.code for notice in notices]


def trial_json(*args, **options):
    """The command's exit code and its document."""
    done = duckboard("trial", *args, "--json", **options)
    return done.returncode, json.loads(done.stdout)
