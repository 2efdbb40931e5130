"""Each kind of change, described to the manager: startup, load, skill, reload, mode and undo."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path

from msgspec import structs

from duckboard.agent.policies.admission import AwaitsTrial, Withdrawn, withdrawn
from duckboard.agent.policies.manager import Manager
from duckboard.agent.policies.proposal import ConfigEdit, Proposal, skills_on_disk
from duckboard.agent.policies.queue import Change, ChangeQueue
from duckboard.config.layers import Table, read_config
from duckboard.config.settings import SLOTS, Mode
from duckboard.errors import ConfigFault, Fault, Notice
from duckboard.model.errors import PolicyFault
from duckboard.paths import BASE_CONFIG
from duckboard.slots.history_file import SlotRecord, State
from duckboard.slots.plan import skill_role
from duckboard.slots.store import find_bytes
from duckboard.slots.tuning import SlotTuning, retuned

log = logging.getLogger(__name__)


class NothingToUndo(Fault):
    code = "undo.nothing"


class NoEarlierPolicy(PolicyFault):
    code = "probation.no_way_back"


class Changes:
    """Each method runs on the manager's thread, as the work of one `Change` in the queue."""

    def __init__(self, manager: Manager, worker: Executor) -> None:
        self._manager = manager
        self.queue = ChangeQueue(worker, self._show_failure)
        self.stopping = False
        self._startup = Change(failure_text="the config's tuning is not in use")
        self.queue.add(self._startup)

    def start(self) -> None:
        """Run what needs no trial, with the tuning that it was admitted with."""
        manager, policy = self._manager, self._manager.config.settings.policy
        if manager.trials_on and manager.history.config_tuning and not manager.history.inherits:
            policy = retuned(policy, manager.history.config_tuning)
        manager.apply(Change(), Proposal(policy=policy, at_startup=True))

    def finish_start(self) -> None:
        """Try what `start` withheld. Until this has ended, the slots count as pending."""
        self._startup.accept()
        self.queue.carry_out(self._startup, self._try_withheld)

    def load(
        self,
        change: Change,
        wanted: Mapping[str, str | None],
        source: str | None = None,
        tuning: SlotTuning | None = None,
        *,
        trial: bool = True,
        allow_mismatch: bool = False,
    ) -> None:
        """None resets a slot."""
        manager = self._require_enabled()
        outcomes, base = manager.slots.outcomes, manager.config.beneath.policy
        named = [
            slot
            for slot in wanted
            if len(wanted) == 1 or outcomes[slot].error or outcomes[slot].choice.overridden
        ]
        edit = ConfigEdit(wanted)
        manager.apply(
            change,
            Proposal(
                edit=edit,
                reopen=named,
                named=named,
                source=source,
                tuning=tuning,
                trial=trial,
                allow_mismatch=allow_mismatch,
            ),
        )
        if change.needless:
            reason = "nothing to change: that is what already runs"
            if fixed := [slot for slot in wanted if not wanted[slot] and getattr(base, slot)]:
                reason += f"; {', '.join(fixed)} is set in {BASE_CONFIG}, which is never written"
            change.reason = Notice("change.none", reason)

    def set_skill(
        self,
        change: Change,
        name: str,
        fields: Table,
        source: str | None = None,
        *,
        trial: bool = True,
        allow_mismatch: bool = False,
    ) -> None:
        """A skill that comes with its `source` is a whole one. Otherwise other fields stay."""
        manager, slot = self._require_enabled(), skill_role(name)
        if source and slot in SLOTS and (override := getattr(manager.slots.plan.policy, slot)):
            raise ConfigFault(
                f"the slot {name} is set in the config, which wins over a skill's file",
                expected="a skill whose slot is not set",
                found=override,
                fix=f"run `duckboard reset {name}` first",
            )
        old = {} if source else skills_on_disk(manager.config_file).get(name, {})
        params = {**old.get("params", {}), **fields.get("params", {})}
        edit = ConfigEdit(
            skills={name: {**old, **fields, **({"params": params} if params else {})}}
        )
        proposal = Proposal(
            edit=edit,
            reopen=[slot],
            named=[slot],
            source=source,
            trial=trial,
            allow_mismatch=allow_mismatch,
        )
        manager.apply(change, proposal)

    def remove_skill(self, change: Change, name: str) -> None:
        manager, slot = self._require_enabled(), skill_role(name)
        if name not in (configured := skills_on_disk(manager.config_file)):
            raise ConfigFault(
                f"no skill named {name!r} is configured",
                expected=f"one of: {', '.join(configured) or 'none'}",
                found=name,
                fix='to turn off a skill of the policy set, set its path to "none"',
            )
        edit = ConfigEdit(skills={name: None})
        manager.apply(change, Proposal(edit=edit, reopen=[slot], named=[slot]))

    def reload(self, change: Change) -> None:
        """Read `[policy]` and every file again, as after a new policy set. The mode stays."""
        manager = self._manager
        change.failure_text = "the reload failed, and nothing was changed"
        change.accept()
        config = read_config(manager.config_file)
        if config.upper_fault and not manager.config.upper_fault:
            raise config.upper_fault
        policy = structs.replace(config.settings.policy, mode=manager.slots.plan.policy.mode)
        manager.apply(change, Proposal(policy=policy, config=config))

    def set_mode(self, change: Change, mode: Mode) -> None:
        policy = structs.replace(self._manager.slots.plan.policy, mode=mode)
        self._manager.apply(change, Proposal(policy=policy))

    def undo(
        self, change: Change, slot: str, ending: State = "undone", why: str | None = None
    ) -> None:
        """Return to the latest earlier policy that still loads, or else to the default."""
        manager = self._require_enabled()
        policy, base = manager.slots.plan.policy, manager.config.beneath.policy
        for record, warning in self._earlier(change, slot, leaving_for_good=ending == "withdrawn"):
            proposal = Proposal(
                edit=ConfigEdit.restoring(record, policy, base),
                reopen=[slot],
                returning=record,
                ending=ending,
                why=why,
                urgent=ending != "undone",  # a full disk must not keep a failed policy in its slot
            )
            try:
                manager.apply(change, proposal)
            except PolicyFault as fault:
                change.warnings.append(Notice("undo.skipped", f"{slot}: passed over {fault}"))
            else:
                change.warnings += filter(None, [warning])
                return
        raise NothingToUndo(
            f"{slot} has no earlier policy to return to",
            expected="a policy that ran there before, still loads and has not failed",
            found="; ".join(map(str, change.warnings)) or "none",
            fix=f"see `duckboard history {slot}`, and load the one that you want",
        )

    def withdraw(self, change: Change, failed: SlotRecord, trouble: str) -> None:
        """A guard has withdrawn the enable, and nothing here gives it back."""
        manager, slot = self._manager, failed.slot
        change.accept()  # nobody waits for an answer, so a failure must show in the slot
        running = manager.history.running(slot)
        if not (running and running.same_load(failed)):
            return  # another change came first
        why = f"{failed.name} failed its probation: {trouble}"
        log.warning("%s: %s", slot, why)
        try:
            self.undo(change, slot, "withdrawn", why)
        except Fault as no_undo:
            # The config does not name a set's own file, so only a stand-in can take its place.
            fault = withdrawn(structs.replace(failed, note=why))
            try:
                manager.apply(change, Proposal(withheld={slot: fault}, ending="withdrawn", why=why))
            except Withdrawn:
                raise NoEarlierPolicy(
                    f"it failed its probation, and stays: {no_undo}",
                    expected=no_undo.expected,
                    found=no_undo.found,
                    fix=no_undo.fix,
                ) from None

    def _earlier(
        self, change: Change, slot: str, *, leaving_for_good: bool
    ) -> Iterator[tuple[SlotRecord, Notice | None]]:
        """What the config can be made to name again, with a warning where that is a copy."""
        manager, running = self._manager, self._manager.history.running(slot)
        policy, base = manager.slots.plan.policy, manager.config.beneath.policy
        default = SlotRecord(slot, "replaced", override=getattr(base, slot, None))
        # Which file is the default is the set's to say, so there is only one to return to.
        can_reset = ConfigEdit.restoring(default, policy, base).applied_to(policy, base) != policy
        for record in manager.history.earlier(slot):
            if leaving_for_good and running and record.drives_like(running):
                continue
            if record.is_default and can_reset:
                can_reset = False
                yield record, None
            elif record.is_default:
                continue
            elif not (record.path and record.digest):
                yield record, None
            elif file := find_bytes(Path(record.path), record.digest, manager.state_dir):
                yield _moved(record, file)
            else:
                text = f"{slot}: passed over {record.path}: it is gone, or has been overwritten"
                change.warnings.append(Notice("undo.skipped", text))
        if can_reset:
            yield default, None

    def _try_withheld(self, change: Change) -> None:
        manager, policy = self._manager, self._manager.config.settings.policy
        outcomes = manager.slots.outcomes
        waiting = [slot for slot, each in outcomes.items() if isinstance(each.error, AwaitsTrial)]
        refusal = None
        if retuned(manager.slots.plan.policy, policy) != manager.slots.plan.policy:
            # A new file and a new tuning may each need the other, so they are first tried together.
            try:
                manager.apply(change, Proposal(policy=policy, reopen=waiting))
                waiting = []
            except Fault as fault:
                refusal = fault
        for slot, outcome in outcomes.items():
            try:
                if slot in waiting:
                    manager.apply(change, Proposal(reopen=[slot]))
                elif isinstance(outcome.error, Withdrawn):
                    self._finish_withdrawal(change, slot)
            except Fault as fault:
                if not self.stopping:
                    manager.show_errors({slot: fault.without_traceback()})
        if refusal:
            raise refusal

    def _finish_withdrawal(self, change: Change, slot: str) -> None:
        """The config still names a withdrawn policy if the agent stopped with the disk full."""
        if self._manager.slots.plan.choices[slot][0].overridden:
            with contextlib.suppress(Fault):  # the stand-in stays, and the slot says why
                self.undo(change, slot, "replaced")

    def _require_enabled(self) -> Manager:
        if not self._manager.slots.plan.policy.enabled:
            raise ConfigFault(
                "policies are disabled on this robot (policy.enabled = false)",
                expected="policy.enabled = true",
                found="false",
                fix="set it to true, and restart the agent",
            )
        return self._manager

    def _show_failure(self, change: Change) -> None:
        """A client that has had its answer looks to the slot, or to `change_error`."""
        fault = change.fault
        if self.stopping or not fault or isinstance(fault, NothingToUndo):
            return
        if len(change.slots) == 1 and (slot := next(iter(change.slots))) in SLOTS:
            self._manager.show_errors({slot: fault})
        else:
            self._manager.failure = f"{change.failure_text}: {fault}"
            log.warning("%s", self._manager.failure)


def _moved(record: SlotRecord, file: Path) -> tuple[SlotRecord, Notice | None]:
    if (path := str(file)) == record.path:
        return record, None
    text = f"{record.slot}: {record.path} is gone or has been overwritten, so its copy runs"
    if record.skill and record.override is None:
        record = structs.replace(record, path=path, skill=structs.replace(record.skill, path=path))
    else:
        record = structs.replace(record, path=path, override=path)
    return record, Notice("undo.from_copy", text)
