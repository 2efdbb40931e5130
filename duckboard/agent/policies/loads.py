"""Puts a file into a slot or a skill. A change that raises has left what runs as it was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from duckboard import schema
from duckboard.agent.policies.history import Slots, entry_of
from duckboard.agent.policies.loader import Loader
from duckboard.agent.policies.queue import Change
from duckboard.agent.policies.trials import Trials
from duckboard.config import editing
from duckboard.config.layers import Table, read_config
from duckboard.config.settings import PolicySettings
from duckboard.errors import ConfigFault, Fault, Notice
from duckboard.paths import BASE_CONFIG
from duckboard.slots.history_file import Entry
from duckboard.slots.plan import Plan, skill_role
from duckboard.slots.tuning import UNTUNED, SlotTuning


@dataclass(frozen=True)
class Terms:
    """What comes with a file."""

    source: str | None = None
    tuning: SlotTuning | None = None
    """None keeps the tuning of a file that already runs there."""
    trial: bool = True


class Loads:
    def __init__(self, loader: Loader, trials: Trials) -> None:
        self._loader, self._history, self._trials = loader, loader.history, trials

    def set_slots(self, change: Change, wanted: Mapping[str, str | None], terms: Terms) -> None:
        """Validate, accept, and only then load. None resets a slot."""
        loader = self._loader
        loader.require_enabled()
        base = loader.config.beneath.policy
        # Without a key in the upper file, the base file's shows through.
        plan = loader.plan(**{slot: value or getattr(base, slot) for slot, value in wanted.items()})
        found = {slot: self._validate(slot, plan, terms, len(wanted) == 1) for slot in wanted}
        changed = {slot: entry for slot, entry in found.items() if entry}
        if not changed:
            self._leave_running(change, wanted, plan)
            return
        files = {slot: entry for slot, entry in changed.items() if wanted[slot] and entry.path}
        # A file that is to be tried is saved after its trial, or a restart would run it untried.
        tried = bool(files) and terms.trial and self._trials.are_on
        edit = None
        if not tried:
            # A new tuning alone needs no change of the config, so it must wait for the load.
            fresh = [e for e in files.values() if not self._runs(e)]
            edit = self._save(wanted, fresh)
        change.accept()
        change.progress = "opening it"
        try:
            new = loader.open_changes(plan, again=changed)
            for slot in changed:
                change.culprit = slot
                _require_loaded(new, slot)
            if tried:
                files = {slot: self._trials.admit(change, new, e) for slot, e in files.items()}
            self._save(wanted, list(files.values()))
        except Fault:
            if loader.stopping:
                raise  # the gate was closed under it: what is saved loads at the next start
            for slot in files:
                self._history.abandon(slot)
            if edit:
                self._unsave(edit, list(wanted))
            raise
        self._install(change, new)

    def set_skill(self, change: Change, name: str, fields: Table | None, terms: Terms) -> None:
        """Add a skill or change some of its fields; None removes its entry."""
        loader, role = self._loader, skill_role(name)
        loader.require_enabled()
        entries = configured_skills(loader)
        if fields is not None:
            # A skill that comes with its source is a whole one, and inherits no field.
            old = {} if terms.source else entries.get(name, {})
            params = {**old.get("params", {}), **fields.get("params", {})}
            entries[name] = {**old, **fields, **({"params": params} if params else {})}
        elif not entries.pop(name, None):
            raise ConfigFault(
                f"no skill named {name!r} is configured",
                expected=f"one of: {', '.join(entries) or 'none'}",
                found=name,
                fix='to turn off a skill of the policy set, set its path to "none"',
            )
        skills = schema.parse(PolicySettings, {"skill": list(entries.values())}).skill
        new = loader.open_changes(loader.plan(skill=skills), again=[role])
        _require_loaded(new, role)
        entry = replace(entry_of(new, role), source=terms.source, probation=True)
        if (
            terms.source
            and new.outcomes[role].choice.path != new.plan.folder / entries[name]["path"]
        ):
            raise ConfigFault(
                f"the slot {name} is set in the config, which wins over a skill's file",
                expected="a skill whose slot is not set",
                found=str(entry.override),
                fix=f"run `duckboard reset {name}` first",
            )
        if fields is not None and entry.path and not self._runs(entry):
            if terms.trial and self._trials.are_on:
                change.accept()
                entry = self._trials.admit(change, new, entry)
            self._history.expect(entry)
        try:
            editing.set_skills(loader.config.write_path, list(entries.values()))
        except ConfigFault:
            self._history.abandon(role)
            raise
        self._install(change, new)

    def _validate(self, slot: str, plan: Plan, terms: Terms, named: bool) -> Entry | None:
        """Gate the slot's new file. None where nothing differs from what runs."""
        loader = self._loader
        choice, running = plan.choices[slot][0], loader.slots.outcomes[slot]
        same = choice == running.choice and not running.error
        if same and not named:
            return None
        if choice.fault:
            raise choice.fault
        entry = replace(
            entry_of(replace(loader.slots, plan=plan), slot),
            path=str(choice.path) if choice.path else None,
            digest=loader.validate(slot, choice.path).digest if choice.path else None,
            source=terms.source,
            tuning=terms.tuning or UNTUNED,
            probation=True,
        )
        before = self._history.describing(loader.slots, slot)
        if before and before.same_file(entry) and terms.tuning in (None, before.tuning):
            return None if same else before
        unchanged = same and entry.same_file(entry_of(loader.slots, slot))
        return None if unchanged and not before and entry.tuning == UNTUNED else entry

    def _runs(self, entry: Entry) -> bool:
        return entry.same_file(entry_of(self._loader.slots, entry.role))

    def _leave_running(self, change: Change, wanted: Mapping[str, str | None], plan: Plan) -> None:
        loader = self._loader
        edit = editing.set_slots(loader.config.write_path, wanted)
        error = None if len(wanted) > 1 else loader.change_error
        self._install(change, replace(loader.slots, plan=plan), error)
        if not edit.changed:
            reason = "nothing to change: that is what already runs"
            base = loader.config.beneath.policy
            if kept := [
                slot for slot, value in wanted.items() if not value and getattr(base, slot)
            ]:
                reason += f"; {', '.join(kept)} is set in {BASE_CONFIG}, which is never written"
            change.needless = Notice("change.none", reason)

    def _save(self, wanted: Mapping[str, str | None], entries: list[Entry]) -> editing.Edit:
        try:
            for entry in entries:
                if entry != self._history.running(entry.role):
                    self._history.expect(entry)
            return editing.set_slots(self._loader.config.write_path, wanted)
        except Fault:
            for entry in entries:
                self._history.abandon(entry.role)
            raise

    def _unsave(self, edit: editing.Edit, slots: list[str]) -> None:
        try:
            editing.undo_slots(edit, slots)
        except ConfigFault as fault:
            self._loader.change_error = f"a failed load stays saved: {fault}"

    def _install(self, change: Change, slots: Slots, change_error: str | None = None) -> None:
        self._loader.offer(slots, change_error)
        if len(change.roles) == 1:
            change.installed = self._history.describing(slots, *change.roles)


def configured_skills(loader: Loader) -> dict[str, Table]:
    """The config's entries as they are on disk now, by name."""
    config = read_config(loader.config_file)
    if config.upper_fault:
        raise config.upper_fault
    return {entry["name"]: entry for entry in config.table.get("policy", {}).get("skill", ())}


def _require_loaded(slots: Slots, role: str) -> None:
    if fault := slots.runtime_fault or (role in slots.outcomes and slots.outcomes[role].error):
        raise fault
