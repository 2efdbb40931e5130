"""What each slot runs and has run. The config says which file runs; this adds all the rest.

One thread changes it. Others read `records`, which is replaced whole.
"""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from duckboard.config.settings import PolicySettings
from duckboard.errors import Fault, Notice, RobotFault
from duckboard.policy.verdict import Verdict
from duckboard.slots.history_file import (
    CachedTrial,
    HistoryDocument,
    SlotRecord,
    TrialResult,
    backup_file,
    history_file,
)
from duckboard.slots.store import store_of
from duckboard.slots.tuning import SlotTuning
from duckboard.slots.validation import Validation

Records = Mapping[str, tuple[SlotRecord, ...]]
"""By slot, the oldest first."""

MOST_RECORDS = 10  # for each slot
# The next in line is second for as long as a new policy is tried, and must outlast many tries.
_KEPT_FOR_UNDO = 2
_KEPT_FAILURES = 3
_MOST_REMOVED_SKILLS = 10
_MOST_TRIALS = 200
# `service take-over` leaves this file in the state folder, for the agent's next start.
TAKE_OVER_MARK = "taken-over"
# An empty file needs no free block, so its name can record a withdrawal on a full disk.
_WITHDRAWAL_MARK = "withdrawn-"


class History:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._file = state_dir, history_file(state_dir)
        found = self._file.recover()
        stored = found.value or _read_backup(state_dir)
        document = stored or HistoryDocument()
        self._writable, self._saved = found.writable, found.value
        self._backed_up: HistoryDocument | None = None
        self._marked = {
            mark.name.removeprefix(_WITHDRAWAL_MARK)
            for mark in state_dir.glob(f"{_WITHDRAWAL_MARK}*")
        }
        self.records: Records = _by_slot(
            replace(each, state="withdrawn") if each.fingerprint in self._marked else each
            for each in document.entries
        )
        self.config_tuning = document.config_tuning
        self.trials = {each.key: each.result for each in document.trials}
        self.was_damaged = bool(found.fault or self._file.kept_aside())
        self.inherits = os.path.lexists(state_dir / TAKE_OVER_MARK) or (
            not (stored or self.was_damaged) and _had_an_earlier_release(state_dir)
        )
        """What the config names drove this robot under robotd, or a release with no history."""
        self.unsaved: Fault | None = None
        self._damage: Notice | None = None
        if fault := found.fault:
            remedy = "its backup is used" if stored else "the slots start with no history"
            self._damage = Notice(fault.code, f"{fault}; {remedy}")

    @property
    def warnings(self) -> list[Notice]:
        unsaved = Notice("history.unsaved", str(self.unsaved)) if self.unsaved else None
        return [each for each in (self._damage, unsaved) if each]

    def of(self, slot: str) -> tuple[SlotRecord, ...]:
        return self.records.get(slot, ())

    def running(self, slot: str) -> SlotRecord | None:
        return _running(self.of(slot))

    def of_file(self, file: SlotRecord, *, default: bool) -> SlotRecord | None:
        """The record that gives this file its tuning in its slot."""
        return _of_file(self.of(file.slot), file.path, file.digest, default=default)

    def failure(self, record: SlotRecord) -> SlotRecord | None:
        """The refusal or withdrawal of these bytes with this tuning, unless they have run since."""
        alike = [each for each in self.of(record.slot) if each.drives_like(record)]
        if not record.digest or _running(alike):
            return None
        if alike and alike[-1].state in ("refused", "withdrawn"):
            return alike[-1]
        marked = record.fingerprint in self._marked
        return replace(record, state="withdrawn") if marked else None

    def has_admitted(self, record: SlotRecord) -> bool:
        """Whether these bytes were let into this slot with this tuning, and have not failed."""
        return not self.failure(record) and any(map(record.drives_like, self.admitted(record)))

    def admitted(self, like: SlotRecord) -> Iterator[SlotRecord]:
        """What was let into that slot, on terms no easier than those of `like`."""
        for record in self.of(like.slot):
            # Release 0.2.0 did not say with which tuning, so its word holds for one start only.
            holds = record.triable >= like.triable if record.fingerprint else not self.config_tuning
            if holds and record.digest and record.state != "refused":
                yield record

    def earlier(self, slot: str) -> Iterator[SlotRecord]:
        """What the slot may return to, the next in line first. Nothing that failed is."""
        for record in reversed(self.of(slot)):
            fell = record.trial and record.trial.verdict == "failed"
            if record.state == "replaced" and not (fell or self.failure(record)):
                yield record

    def needed(self) -> Iterator[SlotRecord]:
        """The records whose files must be kept."""
        for slot in self.records:
            yield from filter(None, [self.running(slot)])
            yield from itertools.islice(self.earlier(slot), _KEPT_FOR_UNDO)

    def put(self, record: SlotRecord) -> None:
        """Update the record of that load, or add one."""
        self.records = with_record(self.records, record)

    def remember(self, key: str, result: TrialResult) -> None:
        self.trials = dict([*self.trials.items(), (key, result)][-_MOST_TRIALS:])

    def adopt(self, records: Records, config_tuning: PolicySettings) -> None:
        """Take these as the present state, once what they say is about to be true."""
        self.records, self.config_tuning, self.inherits = records, config_tuning, False
        for record in itertools.chain(*records.values()):
            if record.state == "running":
                self._unmark(record.fingerprint)
        if self.unsaved:
            self._mark_withdrawals()
        with contextlib.suppress(OSError):
            (self._state_dir / TAKE_OVER_MARK).unlink()

    def save(self) -> None:
        self.write(self.records, self.config_tuning)

    def write(self, records: Records, config_tuning: PolicySettings | None) -> None:
        """It never raises: `unsaved` says why the disk is behind."""
        entries = tuple(itertools.chain(*records.values()))
        trials = tuple(CachedTrial(*each) for each in self.trials.items())
        document = HistoryDocument(entries, trials, config_tuning)
        # The time driven changes every minute, and is not worth a second write.
        lasting = tuple(replace(each, driven_s=0, falls=0) for each in entries)
        backup = HistoryDocument(lasting, (), config_tuning)
        if not entries and not self._saved:
            return
        reason = None if self._writable else "the file there is not one that this release can read"
        try:
            if self._writable and document != self._saved:
                self._file.write(document)
                self._saved = document
            if backup != (self._backed_up or _read_backup(self._state_dir)):
                backup_file(self._state_dir).write(document)
            self._backed_up = backup
        except OSError as error:
            reason = error.strerror or str(error)
        else:
            for record in entries:
                self._unmark(record.fingerprint)
        self.unsaved = None if reason is None else _cannot_save(self._file.path, reason)

    def _mark_withdrawals(self) -> None:
        for record in itertools.chain(*self.records.values()):
            if record.state == "withdrawn" and record.fingerprint and self.failure(record):
                self._marked.add(record.fingerprint)
                with contextlib.suppress(OSError, ValueError):
                    (self._state_dir / f"{_WITHDRAWAL_MARK}{record.fingerprint}").touch()

    def _unmark(self, fingerprint: str | None) -> None:
        if fingerprint in self._marked:
            self._marked.remove(fingerprint)
            with contextlib.suppress(OSError, ValueError):
                (self._state_dir / f"{_WITHDRAWAL_MARK}{fingerprint}").unlink()


def with_record(records: Records, record: SlotRecord) -> Records:
    """A record that changes its state moves to the end, so the order is that of events."""
    kept = list(records.get(record.slot, ()))
    old = [each for each in kept if each.same_load(record)]
    if [each.state for each in old] == [record.state]:
        kept[kept.index(old[0])] = record
    else:
        kept = [*(each for each in kept if each not in old), record]
    replaced = [each for each in kept if each.state == "replaced"]
    withdrawn = [each for each in kept if each.state == "withdrawn"]
    failed = [each for each in kept if each.state in ("undone", "refused")]
    default = [each for each in kept if each.is_default and each.state in ("replaced", "undone")]
    # What an undo can reach outlasts all but the latest failures. The latest default always stays.
    spare = [*failed[:-_KEPT_FAILURES], *withdrawn[:-_KEPT_FAILURES], *replaced]
    spare = [each for each in spare if each not in default[-1:]]
    dropped = spare[: max(0, len(kept) - MOST_RECORDS)]
    return {**records, record.slot: tuple(each for each in kept if each not in dropped)}


def without_old_skills(records: Records, present: Iterable[str]) -> Records:
    """Of the skills that were removed, only the latest keep their history."""
    removed = sorted(set(records) - set(present), key=lambda slot: records[slot][-1].loaded_at)
    forgotten = set(removed[:-_MOST_REMOVED_SKILLS])
    return {slot: each for slot, each in records.items() if slot not in forgotten}


def stored_tunings(slots: Validation[Verdict], state_dir: Path) -> dict[str, SlotTuning]:
    """By slot, the tuning that the agent would start these files with."""
    document = None
    with contextlib.suppress(Fault):
        document = history_file(state_dir).read()
    records = _by_slot((document or _read_backup(state_dir) or HistoryDocument()).entries)
    tunings = {}
    for slot, outcome in slots.outcomes.items():
        file = str(outcome.choice.path), outcome.opened.digest if outcome.opened else None
        if record := _of_file(records.get(slot, ()), *file, default=not outcome.choice.overridden):
            tunings[slot] = record.tuning
    return tunings


def as_tuned(slots: Validation[Verdict], state_dir: Path) -> Validation[Verdict]:
    """`slots` with the warnings that are left under their stored tuning."""
    outcomes = dict(slots.outcomes)
    for slot, tuning in stored_tunings(slots, state_dir).items():
        outcomes[slot] = outcomes[slot].tuned(tuning)
    return replace(slots, outcomes=outcomes)


def _by_slot(entries: Iterable[SlotRecord]) -> Records:
    records: dict[str, list[SlotRecord]] = {}
    for entry in entries:
        records.setdefault(entry.slot, []).append(entry)
    return {slot: tuple(each) for slot, each in records.items()}


def _running(records: Iterable[SlotRecord]) -> SlotRecord | None:
    return next((each for each in records if each.state == "running"), None)


def _of_file(
    records: Iterable[SlotRecord], path: str | None, digest: str | None, *, default: bool
) -> SlotRecord | None:
    same = [each for each in records if (each.path, each.digest) == (path, digest)]
    ran = [each for each in same if each.state != "refused" and each.is_default == default]
    return _running(same) or (ran[-1] if ran else None)


def _read_backup(state_dir: Path) -> HistoryDocument | None:
    try:
        return backup_file(state_dir).read()
    except Fault:
        return None


def _had_an_earlier_release(state_dir: Path) -> bool:
    """An update leaves one of these links, and an earlier `load` a copy in the store."""
    links = state_dir / "fallback", state_dir / "previous"
    return any(map(os.path.lexists, links)) or any(store_of(state_dir).glob("*"))


def _cannot_save(path: Path, reason: str) -> Fault:
    return RobotFault(
        f"the slots' history and tuning cannot be saved: {reason}",
        expected="a writable state folder with room",
        found=reason,
        fix="free some space; or move a file of a newer release away, and restart the agent",
        path=path,
    )
