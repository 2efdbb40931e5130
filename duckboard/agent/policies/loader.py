"""Holds what the slots run, and offers each new table to the tick. One thread changes it."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from duckboard.agent.policies.history import History, Slots
from duckboard.agent.policies.opener import Opener
from duckboard.config.layers import Config
from duckboard.control.controller import Controller
from duckboard.control.motions import MotionTable
from duckboard.errors import ConfigFault, Fault
from duckboard.policy.network import Network
from duckboard.policy.verdict import Verdict
from duckboard.slots.history_file import State
from duckboard.slots.plan import Plan, plan_slots
from duckboard.slots.tuning import UNTUNED, SlotTuning
from duckboard.slots.validation import Outcome, Validation, validate_slots

log = logging.getLogger(__name__)


class Loader:
    def __init__(
        self,
        controller: Controller,
        opener: Opener,
        config: Config,
        config_file: Path | None,
        policy_dir: Path | None,
        state_dir: Path,
    ) -> None:
        self.config = config
        self.change_error: str | None = None
        self.stopping = False
        plan = plan_slots(config.settings.policy, policy_dir)
        self.slots: Slots = Validation(plan, {r: Outcome(c[0]) for r, c in plan.choices.items()})
        """The latest that was offered to the tick; before the first, what is about to load."""
        self.controller, self.opener = controller, opener
        self.config_file, self.policy_dir, self.state_dir = config_file, policy_dir, state_dir
        self._hz = config.settings.control.hz
        self.history = History(state_dir, controller.driver, self._hz)

    @property
    def running(self) -> Slots:
        motions = self.controller.motions
        return motions.slots if motions else self.slots

    def start(self) -> None:
        self.offer(self.opener.open_at_startup(self.slots.plan))

    def plan(self, **changes: Any) -> Plan:
        """The present plan, with other values for some keys of `[policy]`."""
        return plan_slots(
            structs.replace(self.slots.plan.policy, **changes), self.slots.plan.folder
        )

    def validate(self, role: str, path: Path) -> Verdict:
        """Whether the file could take this role, as far as that is known without running it."""
        verdict, outcomes = self.opener.validate(path), self.slots.outcomes
        others = {name: outcome for name, outcome in outcomes.items() if name != role}
        self.opener.require_budget(verdict, _networks(outcomes), _networks(others))
        return verdict

    def open_changes(self, plan: Plan, again: Collection[str] = ()) -> Slots:
        old = self.slots
        keep = {
            role: outcome
            for role, outcome in old.outcomes.items()
            if plan.choices.get(role) == old.plan.choices[role] and role not in again
        }
        return self.open(plan, {} if old.runtime_fault else keep)

    def open(self, plan: Plan, keep: Mapping[str, Outcome[Network]]) -> Slots:
        self.forget_unused()
        open_file = self.opener.within_budget(_networks(self.slots.outcomes), _networks(keep))
        return validate_slots(plan, open_file, keep)

    def offer(
        self,
        slots: Slots,
        change_error: str | None = None,
        ending: State = "replaced",
        why: str | None = None,
    ) -> None:
        """`ending` and `why` are what the history says of a policy that this displaces."""
        self.history.follow(slots, ending, why)
        tunings = self.history.tunings(slots)
        for role, outcome in slots.outcomes.items():
            if outcome is not self.slots.outcomes.get(role):
                _log_outcome(role, outcome, tunings.get(role, UNTUNED))
        self.slots, self.change_error = slots, change_error
        self.controller.offered = MotionTable(slots, self._hz, tunings)
        self.history.save()

    def show_errors(self, errors: Mapping[str, Fault], change_error: str | None = None) -> None:
        """What runs goes on, and these roles say why they did not change."""
        outcomes = dict(self.slots.outcomes)
        outcomes |= {role: replace(outcomes[role], error=error) for role, error in errors.items()}
        self.offer(replace(self.slots, outcomes=outcomes), change_error)

    def require_enabled(self) -> None:
        if not self.slots.plan.policy.enabled:
            raise ConfigFault(
                "policies are disabled on this robot (policy.enabled = false)",
                expected="policy.enabled = true",
                found="false",
                fix="set it to true, and restart the agent",
            )

    def holds_unused(self) -> bool:
        return len(self.opener.networks) > len(self._used())

    def forget_unused(self) -> None:
        self.opener.keep_only(self._used())

    def _used(self) -> set[Network]:
        return _networks(self.slots.outcomes) | _networks(self.running.outcomes)


def _networks(outcomes: Mapping[str, Outcome[Network]]) -> set[Network]:
    return {outcome.opened for outcome in outcomes.values() if outcome.opened}


def _log_outcome(role: str, outcome: Outcome[Network], tuning: SlotTuning) -> None:
    if outcome.error:
        log.warning("%s: %s (%s)", role, outcome.error_text, outcome.error.fix)
    if outcome.opened:
        log.info("%s runs %s (%s)", role, outcome.choice.path, outcome.opened.digest[:12])
        for warning in outcome.tuned(tuning).warnings:
            log.warning("%s: %s", role, warning)
