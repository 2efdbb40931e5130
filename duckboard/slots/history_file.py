"""`slot-history.json`: what each slot has run, and the verdicts of trials."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from duckboard import schema
from duckboard.config.settings import Skill
from duckboard.errors import Fault, Notice
from duckboard.files import MIB
from duckboard.policy.verdict import Verdict
from duckboard.slots.tuning import UNTUNED, SlotTuning
from duckboard.slots.validation import Validation
from duckboard.state_file import StateFile

Whole = Annotated[int, Meta(ge=0, le=2**53)]
Time = Annotated[float, Meta(ge=0, le=2**53)]
State = Literal["expected", "running", "replaced", "undone", "withdrawn", "refused"]


@dataclass(frozen=True)
class Finding:
    """What the short trial made of a policy."""

    verdict: Literal["passed", "failed", "inconclusive"]
    reason: str | None = None
    fell: bool = False
    fix: str | None = None
    """For the export, where the cause was found."""

    @property
    def warning(self) -> Notice | None:
        if self.verdict == "passed":
            return Notice("trial.doubtful", f"on the twin: {self.reason}") if self.reason else None
        word = "was inconclusive" if self.verdict == "inconclusive" else "failed"
        return Notice(f"trial.{self.verdict}", f"its trial {word}: {self.reason}")


@dataclass(frozen=True)
class Remembered:
    key: str
    finding: Finding


@dataclass(frozen=True)
class Entry:
    """One policy's time in one role. Without a path, the role was off."""

    role: str
    state: State
    path: str | None = None
    digest: str | None = None
    override: str | None = None
    """The slot's key in the config. With `skill`, it is all that brings this policy back."""
    skill: Skill | None = None
    source: str | None = None
    tuning: SlotTuning = UNTUNED
    trial: Finding | None = None
    loaded_at: Time = 0.0
    driven_s: Time = 0.0
    falls: Whole = 0
    probation: bool = False
    note: str | None = None
    """Why it was withdrawn or, while it runs, why it came back."""

    @property
    def is_default(self) -> bool:
        return self.override is None and self.skill is None

    def same_file(self, other: "Entry") -> bool:
        return (self.path, self.digest) == (other.path, other.digest)


@dataclass(frozen=True)
class Document:
    entries: tuple[Entry, ...] = ()
    trials: tuple[Remembered, ...] = ()


def history_file(state_dir: Path) -> StateFile[Document]:
    path = state_dir / "slot-history.json"
    return StateFile(path, _parse, limit=16 * MIB)


def _parse(table: dict[str, Any]) -> Document:
    """In a file that was mended by hand, several entries may claim a role. The last one counts."""
    document = schema.parse(Document, table)
    last = {(each.role, each.state): each for each in document.entries}
    entries = []
    for each in document.entries:
        outdone = each is not last[each.role, each.state]
        if outdone and each.state == "running":
            entries.append(replace(each, state="replaced"))
        elif not (outdone and each.state == "expected"):
            entries.append(each)
    return replace(document, entries=tuple(entries))


def stored_tunings(slots: Validation[Verdict], state_dir: Path) -> dict[str, SlotTuning]:
    """By role, the tuning that the agent would start these files with."""
    try:
        entries = (history_file(state_dir).read() or Document()).entries
    except Fault:
        return {}  # the agent would start with no tuning
    tunings = {}
    for role, outcome in slots.outcomes.items():
        file = role, str(outcome.choice.path), outcome.opened and outcome.opened.digest
        own = {each.state: each for each in entries if (each.role, each.path, each.digest) == file}
        if entry := own.get("expected") or own.get("running"):
            tunings[role] = entry.tuning
    return tunings


def as_tuned(slots: Validation[Verdict], state_dir: Path) -> Validation[Verdict]:
    """`slots` with the warnings that are left under their stored tuning."""
    outcomes = dict(slots.outcomes)
    for role, tuning in stored_tunings(slots, state_dir).items():
        outcomes[role] = outcomes[role].tuned(tuning)
    return replace(slots, outcomes=outcomes)
