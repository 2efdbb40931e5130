"""Trials in the test's own process, which spares each test the start of a throwaway one."""

import json

from msgspec.structs import replace

from duckboard.config.settings import Settings
from duckboard.policy.examination import Examination, examine
from duckboard.slots.plan import plan_slots
from duckboard.slots.validation import Outcome, Validation
from duckboard.trial import judging
from duckboard.trial.lineup import Lineup
from duckboard.trial.runner import Runner
from duckboard.trial.scenarios import calm_course
from tests.support.commands import duckboard


def lineup(path, role="walk", settings=None, tunings=None, **others):
    settings, files = settings or Settings(), {role: path, **others}
    plan = plan_slots(replace(settings.policy, **{slot: str(file) for slot, file in files.items()}))
    outcomes = {
        slot: Outcome(choices[0], examine(Examination(files[slot])) if slot in files else None)
        for slot, choices in plan.choices.items()
    }
    return Lineup.of(role, Validation(plan, outcomes), settings, tunings)


def unheard(progress):
    pass


def calm_card(lineup):
    return judging.judge(lineup, tuple(Runner(lineup, unheard).play(calm_course(lineup))))


def codes(notices):
    return [notice.code for notice in notices]


def trial_json(*args, **options):
    """The command's exit code and its document."""
    done = duckboard("trial", *args, "--json", **options)
    return done.returncode, json.loads(done.stdout)
