"""Changes what the slots run. One thread takes the changes in turn, so each one applies."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckboard import schema
from duckboard.agent.opener import Opener
from duckboard.config import editing
from duckboard.config.layers import Config, Table, read_config
from duckboard.config.settings import Mode, PolicySettings
from duckboard.config.slots import Plan, plan_slots, skill_role
from duckboard.config.validation import Outcome, Validation, validate_slots
from duckboard.control.controller import Controller
from duckboard.control.motions import MotionTable
from duckboard.errors import ConfigFault, Fault
from duckboard.paths import BASE_CONFIG
from duckboard.policy.network import Network

log = logging.getLogger(__name__)
Slots = Validation[Network]


class Loader:
    """Each method raises a Fault to refuse, and then has changed nothing."""

    def __init__(
        self,
        controller: Controller,
        opener: Opener,
        config: Config,
        config_file: Path | None,
        policy_dir: Path | None,
    ) -> None:
        self.config = config
        self.change_error: str | None = None
        self.stopping = False
        plan = plan_slots(config.settings.policy, policy_dir)
        self.slots: Slots = Validation(plan, {r: Outcome(c[0]) for r, c in plan.choices.items()})
        """The latest that was offered to the tick; before the first, what is about to load."""
        self._controller, self._opener = controller, opener
        self.config_file, self._policy_dir = config_file, policy_dir
        self._hz = config.settings.control.hz

    def start(self) -> None:
        plan = self.slots.plan
        firsts = (choices[0] for choices in plan.choices.values() if plan.policy.enabled)
        with self._opener.gating_ahead(c.path for c in firsts if c.path and not c.fault):
            self._offer(self._open(plan))

    def reload(self) -> None:
        """A file that no longer loads leaves its old network running."""
        old = self.slots
        try:
            config = read_config(self.config_file)
            if config.upper_fault and not self.config.upper_fault:
                raise config.upper_fault
            policy = replace(config.settings.policy, mode=old.plan.policy.mode)
            new = self._open(plan_slots(policy, self._policy_dir))
            if not old.broken and old.plan.policy.enabled:
                _require_whole(new)
        except Fault as fault:
            self.change_error = f"the reload failed, and nothing was changed: {fault}"
            log.warning("%s", self.change_error)
            return
        outcomes = dict(new.outcomes)
        for role, outcome in new.outcomes.items():
            before = old.outcomes.get(role)
            if outcome.error and before and before.opened and before.choice.overridden:
                outcomes[role] = replace(before, error=outcome.error)
        self.config = config
        self._offer(replace(new, outcomes=outcomes))

    def set_mode(self, mode: Mode) -> None:
        new = self._open_changes(self._plan(mode=mode))
        if not self.slots.broken:
            _require_whole(new)
        self._offer(new)

    def set_slots(
        self, wanted: Mapping[str, str | None], accept: Callable[[str | None], None]
    ) -> None:
        """Validate, save, call `accept`, and only then load."""
        self._require_enabled()
        base = self.config.beneath.policy
        # Without a key in the upper file, the base file's shows through.
        plan = self._plan(**{slot: value or getattr(base, slot) for slot, value in wanted.items()})
        changed = [slot for slot in wanted if self._validate_change(slot, plan, len(wanted) == 1)]
        edit = editing.set_slots(self.config.write_path, wanted)
        if not changed:
            self._offer(
                replace(self.slots, plan=plan), None if len(wanted) > 1 else self.change_error
            )
            reason = "nothing to change: that is what already runs"
            if kept := [
                slot for slot, value in wanted.items() if not value and getattr(base, slot)
            ]:
                reason += f"; {', '.join(kept)} is set in {BASE_CONFIG}, which is never written"
            accept(None if edit.changed else reason)
            return
        accept(None)
        new = self._open_changes(plan, again=changed)
        if self.stopping:
            return  # the gate was closed under it: what was accepted loads at the next start
        failed = {slot: new.runtime_fault or new.outcomes[slot].error for slot in changed}
        if not any(failed.values()):
            self._offer(new)
            return
        outcomes = dict(self.slots.outcomes)
        outcomes |= {slot: replace(outcomes[slot], error=e) for slot, e in failed.items() if e}
        try:
            editing.undo_slots(edit, list(wanted))
        except ConfigFault as fault:
            self._offer(
                replace(self.slots, outcomes=outcomes), f"a failed load stays saved: {fault}"
            )
        else:
            self._offer(replace(self.slots, outcomes=outcomes))

    def set_skill(self, name: str, fields: Table | None) -> None:
        """Add a skill or change some of its fields; None removes its entry."""
        self._require_enabled()
        config = read_config(self.config_file)
        if config.upper_fault:
            raise config.upper_fault
        entries = {
            entry["name"]: entry for entry in config.table.get("policy", {}).get("skill", ())
        }
        if fields is not None:
            old = entries.get(name, {"name": name})
            params = {**old.get("params", {}), **fields.get("params", {})}
            entries[name] = {**old, **fields, **({"params": params} if params else {})}
        elif not entries.pop(name, None):
            raise ConfigFault(
                f"no skill named {name!r} is configured",
                expected=f"one of: {', '.join(entries) or 'none'}",
                found=name,
                fix='to turn off a skill of the policy set, set its path to "none"',
            )
        skills = schema.parse(PolicySettings, {"skill": list(entries.values())}, {}).skill
        role = skill_role(name)
        new = self._open_changes(self._plan(skill=skills), again=[role])
        if fault := new.runtime_fault or (role in new.outcomes and new.outcomes[role].error):
            raise fault
        editing.set_skills(self.config.write_path, list(entries.values()))
        self._offer(new)

    def holds_unused(self) -> bool:
        return len(self._opener.networks) > len(self._used())

    def forget_unused(self) -> None:
        self._opener.keep_only(self._used())

    def _used(self) -> set[Network]:
        running = self._controller.motions
        used = [
            *self.slots.outcomes.values(),
            *(running.slots.outcomes.values() if running else ()),
        ]
        return {outcome.opened for outcome in used if outcome.opened}

    def _require_enabled(self) -> None:
        if not self.slots.plan.policy.enabled:
            raise ConfigFault(
                "policies are disabled on this robot (policy.enabled = false)",
                expected="policy.enabled = true",
                found="false",
                fix="set it to true, and restart the agent",
            )

    def _plan(self, **changes: Any) -> Plan:
        return plan_slots(replace(self.slots.plan.policy, **changes), self.slots.plan.folder)

    def _validate_change(self, slot: str, plan: Plan, named: bool) -> bool:
        """Gate the slot's new file, and say whether it differs from what runs."""
        choice, running = plan.choices[slot][0], self.slots.outcomes[slot]
        same = choice == running.choice and not running.error
        if same and not named:
            return False
        if choice.fault:
            raise choice.fault
        digest = self._opener.validate(choice.path).digest if choice.path else None
        return not same or digest != (running.opened.digest if running.opened else None)

    def _open_changes(self, plan: Plan, again: list[str] | None = None) -> Slots:
        old = self.slots
        keep = {
            role: outcome
            for role, outcome in old.outcomes.items()
            if plan.choices.get(role) == old.plan.choices[role] and role not in (again or ())
        }
        return self._open(plan, None if old.runtime_fault else keep)

    def _open(self, plan: Plan, keep: Mapping[str, Outcome[Network]] | None = None) -> Slots:
        return validate_slots(plan, self._opener.open, keep)

    def _offer(self, slots: Slots, change_error: str | None = None) -> None:
        for role, outcome in slots.outcomes.items():
            if outcome is not self.slots.outcomes.get(role):
                _log_outcome(role, outcome)
        self.slots, self.change_error = slots, change_error
        self._controller.offered = MotionTable(slots, self._hz)


def _require_whole(slots: Slots) -> None:
    for fault in slots.runtime_fault, *(each.default_fault for each in slots.outcomes.values()):
        if fault:
            raise fault


def _log_outcome(role: str, outcome: Outcome[Network]) -> None:
    if outcome.error:
        log.warning("%s: %s (%s)", role, outcome.error_text, outcome.error.fix)
    if outcome.opened:
        log.info("%s runs %s (%s)", role, outcome.choice.path, outcome.opened.digest[:12])
        for warning in outcome.opened.warnings:
            log.warning("%s: %s", role, warning)
