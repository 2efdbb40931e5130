"""Slots, their history and the fate of a change, as the socket tells them."""

from duckboard.agent.policies.history import History, Slots
from duckboard.agent.policies.loader import Loader
from duckboard.agent.policies.queue import Change, ChangeQueue
from duckboard.agent.policies.way_back import on_probation
from duckboard.config.settings import SLOTS
from duckboard.errors import Fault, Notice
from duckboard.protocol.answers import FaultReport
from duckboard.protocol.changes import ChangeReport, HistoryEntry, Replaced
from duckboard.protocol.jsonrpc import Json
from duckboard.protocol.policies import Slot
from duckboard.slots.history_file import Entry


def slot_rows(history: History, slots: Slots) -> list[Slot]:
    return [Slot.read(_with_entry(row, history, slots)) for row in slots.slots_json()]


def history_row(history: History, entry: Entry) -> HistoryEntry:
    entry = history.up_to_date(entry)
    return HistoryEntry(
        slot=entry.role,
        state=entry.state,
        path=entry.path,
        source=entry.source or entry.path,
        default=entry.is_default,
        digest=entry.digest,
        tuning=entry.tuning.given,
        trial=entry.trial.verdict if entry.trial else None,
        trial_reason=entry.trial.reason if entry.trial else None,
        loaded_at=round(entry.loaded_at, 3),
        driven_s=round(entry.driven_s, 2),
        falls=entry.falls,
        probation=on_probation(entry),
        note=entry.note,
    )


def change_report(loader: Loader, queue: ChangeQueue, change: Change) -> ChangeReport:
    # In this order, so that a change which lands meanwhile is never reported as settled.
    later = [each for each in queue.unfinished if set(each.roles) & set(change.roles)]
    if not change.ended.done():
        return ChangeReport(ended=False, progress=change.progress)
    fault = change.fault or _displacement(loader, change)
    if not fault and later:
        return ChangeReport(ended=False, progress="waiting for a later change of the same slot")
    if not fault and loader.controller.offered is not loader.controller.motions:
        return ChangeReport(ended=False, progress="waiting for the robot to come to rest")
    warnings = list(change.warnings)
    skill = change.installed if change.installed and change.installed.role not in SLOTS else None
    if skill and skill.trial and skill.trial.warning:
        warnings.append(skill.trial.warning)
    return ChangeReport(
        ended=True,
        progress="ended",
        fault=FaultReport.of(fault) if fault else None,
        reason=change.needless.text if change.needless else None,
        warnings=tuple(each.text for each in warnings),
        warning_codes=tuple(each.code for each in warnings),
        slots=tuple(s for s in slot_rows(loader.history, loader.running) if s.slot in change.roles),
    )


def _displacement(loader: Loader, change: Change) -> Fault | None:
    ours = change.installed
    now = loader.history.running(ours.role) if ours else None
    if not ours or not now or (now.digest, now.tuning) == (ours.digest, ours.tuning):
        return None
    given, other = (each.source or each.path or "none" for each in (ours, now))
    return Replaced.by(ours.role, given, other, now.note and f"{other} is {now.note}")


def _with_entry(row: Json, history: History, slots: Slots) -> Json:
    if error := slots.outcomes[row["slot"]].error:
        row = row | {"error_code": error.code}
    if not (entry := history.describing(slots, row["slot"])):
        return row
    notices = list(slots.outcomes[entry.role].tuned(entry.tuning).warnings)
    if entry.note:
        notices.append(Notice("probation.returned", entry.note))
    if (trial := entry.trial) and trial.warning:
        notices.append(trial.warning)
    added: Json = {
        "source": entry.source,
        "tuning": entry.tuning.given,
        "trial": trial.verdict if trial else None,
        "probation": on_probation(history.up_to_date(entry)),
    }
    told = {"warnings": [n.text for n in notices], "warning_codes": [n.code for n in notices]}
    return row | told | {key: value for key, value in added.items() if value}
