"""Slots, their history and the fate of a change, as the socket tells them."""

from msgspec import structs

from duckboard.agent.policies.manager import Manager, Slots
from duckboard.agent.policies.probation import on_probation
from duckboard.agent.policies.queue import Change, ChangeQueue
from duckboard.config.settings import SLOTS
from duckboard.errors import Fault, Notice
from duckboard.protocol.answers import FaultReport
from duckboard.protocol.changes import ChangeReport, HistoryEntry, Replaced
from duckboard.protocol.policies import SkillSlot, Slot
from duckboard.slots.history_file import SlotRecord

_INHERITED = Notice(
    "trial.untried", "it has had no trial: it drove this robot before an update or a take-over"
)


def slot_rows(manager: Manager, slots: Slots) -> list[Slot]:
    return [_slot_row(manager, slots, slot) for slot in SLOTS]


def skill_rows(manager: Manager, slots: Slots) -> list[SkillSlot]:
    return slots.skill_rows(lambda slot: _slot_row(manager, slots, slot))


def history_row(manager: Manager, record: SlotRecord) -> HistoryEntry:
    record = manager.probation.up_to_date(record)
    return HistoryEntry(
        slot=record.slot,
        state=record.state,
        path=record.path,
        source=record.source or record.path,
        default=record.is_default,
        digest=record.digest,
        tuning=record.tuning.given,
        trial=record.trial.verdict if record.trial else None,
        trial_reason=record.trial.reason if record.trial else None,
        loaded_at=round(record.loaded_at, 3),
        driven_s=round(record.driven_s, 2),
        falls=record.falls,
        probation=on_probation(record),
        note=record.note,
        run=record.provenance.run,
        checkpoint=record.provenance.checkpoint,
    )


def change_report(manager: Manager, queue: ChangeQueue, change: Change) -> ChangeReport:
    # Read before the rest, so that a change which ends meanwhile is never missed.
    later = [each for each in queue.unfinished if set(each.slots) & set(change.slots)]
    if not change.ended.done():
        return ChangeReport(ended=False, progress=change.progress)
    fault = change.fault or _displacement(manager, change)
    if not fault and later:
        return ChangeReport(ended=False, progress="waiting for a later change of the same slot")
    if not fault and manager.controller.offered is not manager.controller.motions:
        return ChangeReport(ended=False, progress="waiting for the robot to come to rest")
    warnings = list(change.warnings)
    skill = change.installed if change.installed and change.installed.slot not in SLOTS else None
    if skill and skill.trial and skill.trial.warning:
        warnings.append(skill.trial.warning)
    return ChangeReport(
        ended=True,
        progress="ended",
        fault=FaultReport.of(fault) if fault else None,
        reason=change.reason.text if change.reason else None,
        warnings=tuple(each.text for each in warnings),
        warning_codes=tuple(each.code for each in warnings),
        slots=tuple(row for row in slot_rows(manager, manager.running) if row.slot in change.slots),
    )


def _displacement(manager: Manager, change: Change) -> Fault | None:
    ours = change.installed
    now = manager.history.running(ours.slot) if ours else None
    if not ours or not now or (now.digest, now.tuning) == (ours.digest, ours.tuning):
        return None
    return Replaced.by(ours.slot, ours.name, now.name, now.note and f"{now.name} is {now.note}")


def _slot_row(manager: Manager, slots: Slots, slot: str) -> Slot:
    if not (record := manager.record_of(slots, slot)):
        return slots.row(slot)
    notices = list(slots.outcomes[slot].tuned(record.tuning).warnings)
    if record.inherited and not record.is_default and manager.trials_on:
        notices.append(_INHERITED)
    if record.note:
        notices.append(Notice("probation.returned", record.note))
    if record.trial and record.trial.warning:
        notices.append(record.trial.warning)
    return structs.replace(
        slots.row(slot),
        warnings=[each.text for each in notices],
        warning_codes=[each.code for each in notices],
        source=record.source,
        tuning=record.tuning.given or None,
        trial=record.trial.verdict if record.trial else None,
        probation=on_probation(manager.probation.up_to_date(record)),
    )
