"""What each role runs and has run. The config says which file runs; this adds all the rest.

Only the loader's thread changes it. Others read `entries`, which is replaced whole.
"""

import itertools
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from duckboard.config.settings import SLOTS
from duckboard.control.driver import Driver
from duckboard.errors import Fault, Notice, RobotFault
from duckboard.policy.network import Network
from duckboard.slots.history_file import (
    Document,
    Entry,
    Finding,
    Remembered,
    State,
    history_file,
)
from duckboard.slots.plan import skill_role
from duckboard.slots.tuning import SlotTuning
from duckboard.slots.validation import Validation

log = logging.getLogger(__name__)
Slots = Validation[Network]
MOST_ENTRIES = 10  # for each role
# The next in line is second for as long as a new policy is tried, and must outlast many tries.
KEPT_WAYS_BACK = 2
_KEPT_FAILURES = 3
_MOST_REMOVED_SKILLS = 10
_MOST_TRIALS = 200


class History:
    def __init__(self, state_dir: Path, driver: Driver, hz: int) -> None:
        self._file, self._driver, self._hz = history_file(state_dir), driver, hz
        found = self._file.recover()
        self._saved = document = found.value or Document()
        self._writable = found.writable
        self.entries: Mapping[str, tuple[Entry, ...]] = {
            role: tuple(entry for entry in document.entries if entry.role == role)
            for role in dict.fromkeys(entry.role for entry in document.entries)
        }
        self.findings = {each.key: each.finding for each in document.trials}
        self._counted: dict[tuple[str, str], tuple[int, int]] = {}
        self._damage: Notice | None = None
        self._unsaved: Notice | None = None
        self._withdrawal: Notice | None = None
        if fault := found.fault:
            text = f"{fault}; the slots run with no history and no tuning of their own"
            self._damage = Notice(fault.code, text)
            log.warning("%s", text)

    @property
    def warnings(self) -> list[Notice]:
        return [each for each in (self._damage, self._unsaved, self._withdrawal) if each]

    def running(self, role: str) -> Entry | None:
        return next((e for e in self.entries.get(role, ()) if e.state == "running"), None)

    def describing(self, slots: Slots, role: str) -> Entry | None:
        """The entry of the file that `slots` has in this role."""
        entry = self.running(role)
        return entry if entry and entry.same_file(entry_of(slots, role)) else None

    def tunings(self, slots: Slots) -> dict[str, SlotTuning]:
        return {r: entry.tuning for r in slots.outcomes if (entry := self.describing(slots, r))}

    def earlier(self, role: str) -> Iterator[Entry]:
        """What an undo may return to, the next in line first."""
        now = self.running(role)
        for entry in reversed(self.entries.get(role, ())):
            # The default of an earlier set, or of the other mode, is not the config's to choose.
            if entry.state == "replaced" and not (now and now.is_default and entry.is_default):
                yield entry

    def ways_back(self) -> Iterator[Entry]:
        """The earlier entries whose files must be kept."""
        for role in self.entries:
            yield from itertools.islice(self.earlier(role), KEPT_WAYS_BACK)

    def expect(self, entry: Entry) -> None:
        """Call it before the config is written, so that no power cut parts a file from its tuning.

        The entry counts only once its file is seen to run.
        """
        self._drop_expected(entry.role)
        self.add(replace(entry, state="expected"))
        if (fault := self.save()) and entry.tuning != SlotTuning():
            self.abandon(entry.role)
            raise fault

    def abandon(self, role: str) -> None:
        """Saved at once, or a refused change could still take effect at the next start."""
        self._drop_expected(role)
        self.save()

    def add(self, entry: Entry) -> None:
        self._set(entry.role, [*self.entries.get(entry.role, ()), entry])

    def update(self, old: Entry, new: Entry | None) -> None:
        entries = (new if each is old else each for each in self.entries[old.role])
        self._set(old.role, [each for each in entries if each])

    def remember(self, key: str, finding: Finding) -> None:
        self.findings = dict([*self.findings.items(), (key, finding)][-_MOST_TRIALS:])

    def follow(self, slots: Slots, ending: State = "replaced", why: str | None = None) -> None:
        """Note what `slots` runs. Whatever it displaces ends as `ending`."""
        self.count()
        self._withdrawal = None
        if slots.plan.policy.enabled and not slots.runtime_fault:
            for role in dict.fromkeys([*slots.outcomes, *self.entries]):
                self._follow(slots, role, ending, why)
            removed = [role for role in self.entries if role not in slots.outcomes]
            removed.sort(key=lambda role: max((e.loaded_at for e in self.entries[role]), default=0))
            forgotten = removed[:-_MOST_REMOVED_SKILLS]
            self.entries = {r: each for r, each in self.entries.items() if r not in forgotten}

    def count(self) -> None:
        """Credit each network's new ticks and falls to its entry."""
        for (role, digest), usage in self._driver.usages.copy().items():
            total = usage.ticks, usage.falls
            ticks, falls = self._counted.get((role, digest), (0, 0))
            self._counted[role, digest] = total
            entries = [e for e in self.entries.get(role, ()) if e.digest == digest]
            ran = [e for e in entries if e.state not in ("expected", "refused")]
            if ran and total > (ticks, falls):
                entry = max(ran, key=lambda each: (each.state == "running", each.loaded_at))
                driven_s = round(entry.driven_s + (total[0] - ticks) / self._hz, 3)
                falls = entry.falls + max(0, total[1] - falls)
                self.update(entry, replace(entry, driven_s=driven_s, falls=falls))

    def up_to_date(self, entry: Entry) -> Entry:
        """With what it has driven since the last `count`."""
        key = entry.role, entry.digest or ""
        if entry.state != "running" or not (usage := self._driver.usages.get(key)):
            return entry
        ticks, falls = self._counted.get(key, (0, 0))
        driven_s = entry.driven_s + max(0, usage.ticks - ticks) / self._hz
        return replace(entry, driven_s=driven_s, falls=entry.falls + max(0, usage.falls - falls))

    def save(self) -> Fault | None:
        """A history that cannot be saved is a warning, and stops nothing."""
        document = Document(
            tuple(entry for entries in self.entries.values() for entry in entries),
            tuple(Remembered(*each) for each in self.findings.items()),
        )
        if document == self._saved:
            return None
        reason = "the file there is not one that this release can replace"
        if self._writable:
            try:
                self._file.write(document)
                self._saved, self._unsaved = document, None
                return None
            except OSError as error:
                reason = error.strerror or str(error)
        fault = RobotFault(
            f"the slots' history and tuning cannot be saved: {reason}",
            expected="a writable state folder with room",
            found=reason,
            fix="free some space or move the file away, and restart the agent",
            path=self._file.path,
        )
        self._unsaved = Notice("history.unsaved", str(fault))
        return fault

    def _drop_expected(self, role: str) -> None:
        self._set(role, [each for each in self.entries.get(role, ()) if each.state != "expected"])

    def _follow(self, slots: Slots, role: str, ending: State, why: str | None) -> None:
        now, before = entry_of(slots, role), self.running(role)
        entries = self.entries.get(role, ())
        expected = next((e for e in entries if e.state == "expected" and e.same_file(now)), None)
        self._drop_expected(role)
        if not expected:
            if before and before.same_file(now):
                self.update(before, replace(before, override=now.override, skill=now.skill))
                return
            if role in slots.outcomes and slots.outcomes[role].error:
                return  # a stand-in runs, and the file may well be back at the next start
        new = expected or self._unannounced(now, before)
        for entry in self.entries.get(role, ()):
            if entry.same_file(new) and entry.loaded_at == new.loaded_at:
                self.update(entry, None)  # it is the same stay, taken up again
                new = replace(new, driven_s=entry.driven_s, falls=entry.falls)
            elif entry.state == "running":
                self.update(entry, replace(entry, state=ending, note=why))
                if why and role not in SLOTS:  # a slot shows its own note
                    self._withdrawal = Notice("probation.returned", f"{role}: {why}")
        if new.path or before or not new.is_default:
            self.add(replace(new, state="running"))

    def _unannounced(self, now: Entry, before: Entry | None) -> Entry:
        """A change by a reset, a mode, a policy set or an edit of the config."""
        known = [each for each in self.entries.get(now.role, ()) if each.digest == now.digest]
        if before and before.is_default and now.is_default:
            for entry in known:
                if entry.is_default and entry.same_file(now) and entry.state == "replaced":
                    return entry
        trial = next((each.trial for each in reversed(known) if each.tuning == now.tuning), None)
        return replace(now, trial=trial, probation=bool(before) and not now.is_default)

    def _set(self, role: str, entries: list[Entry]) -> None:
        replaced = [each for each in entries if each.state == "replaced"]
        failed = [each for each in entries if each.state in ("undone", "withdrawn", "refused")]
        # What an undo can reach outlasts all but the latest failures.
        spare = [*failed[:-_KEPT_FAILURES], *replaced]
        counted = sum(each.state != "expected" for each in entries)
        dropped = spare[: max(0, counted - MOST_ENTRIES)]
        kept = tuple(each for each in entries if not any(each is gone for gone in dropped))
        self.entries = {r: each for r, each in {**self.entries, role: kept}.items() if each}


def entry_of(slots: Slots, role: str) -> Entry:
    """A new entry for what `slots` has in this role."""
    policy, outcome = slots.plan.policy, slots.outcomes.get(role)
    opened, path = (outcome.opened, outcome.choice.path) if outcome else (None, None)
    return Entry(
        role,
        "running",
        path=str(path) if path else None,
        digest=opened.digest if opened else None,
        override=getattr(policy, role) if role in SLOTS else None,
        skill=next((s for s in reversed(policy.skill) if skill_role(s.name) == role), None),
        loaded_at=time.time(),
    )
