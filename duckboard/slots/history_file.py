"""`slot-history.json`: what each slot has run, and the results of trials."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from duckboard import schema
from duckboard.config.settings import PolicySettings, Skill
from duckboard.errors import Notice
from duckboard.files import MIB
from duckboard.model.provenance import Provenance
from duckboard.slots.tuning import UNTUNED, SlotTuning
from duckboard.state_file import StateFile

Whole = Annotated[int, Meta(ge=0, le=2**53)]
Time = Annotated[float, Meta(ge=0, le=2**53)]
# Only release 0.2.0 writes "expected", for a change that it is about to save.
State = Literal["expected", "running", "replaced", "undone", "withdrawn", "refused"]


class TrialResult(Struct, frozen=True):
    """What the short trial made of a policy."""

    verdict: Literal["passed", "failed", "inconclusive"]
    reason: str | None = None
    fell: bool = False
    fix: str | None = None
    """For the export, where the cause was found."""
    twin: str | None = None
    """Names the fitted twin, where only that one refused the policy."""

    @property
    def warning(self) -> Notice | None:
        if self.verdict == "passed":
            return Notice("trial.doubtful", f"on the twin: {self.reason}") if self.reason else None
        word = "was inconclusive" if self.verdict == "inconclusive" else "failed"
        return Notice(f"trial.{self.verdict}", f"its trial {word}: {self.reason}")


class CachedTrial(Struct, frozen=True):
    key: str
    result: TrialResult = field(name="finding")


class SlotRecord(Struct, frozen=True):
    """One policy's time in one slot. Without a path, the slot was off."""

    slot: str = field(name="role")
    state: State
    path: str | None = None
    digest: str | None = None
    override: str | None = None
    """The slot's key in the config. With `skill`, it is all that brings this policy back."""
    skill: Skill | None = None
    source: str | None = None
    tuning: SlotTuning = UNTUNED
    trial: TrialResult | None = None
    loaded_at: Time = 0.0
    driven_s: Time = 0.0
    falls: Whole = 0
    probation: bool = False
    note: str | None = None
    """Why it was withdrawn or, while it runs, why it came back."""
    fingerprint: str | None = None
    """Of its bytes and of all the tuning that it was admitted with. Release 0.2.0 wrote none."""
    triable: bool = False
    """It was admitted where a trial applies: on feet, and on the bus or the twin."""
    inherited: bool = False
    """It drove this robot before an update or a take-over, and was admitted for that reason."""
    provenance: Provenance = Provenance()

    @property
    def is_default(self) -> bool:
        return self.override is None and self.skill is None

    @property
    def name(self) -> str:
        return self.source or self.path or "none"

    def same_file(self, other: "SlotRecord") -> bool:
        return (self.path, self.digest) == (other.path, other.digest)

    def same_load(self, other: "SlotRecord") -> bool:
        return (self.digest, self.loaded_at) == (other.digest, other.loaded_at)

    def drives_like(self, other: "SlotRecord") -> bool:
        """The same bytes with the same tuning, wherever the files lie."""
        if self.fingerprint and other.fingerprint:
            return self.fingerprint == other.fingerprint
        return (self.digest, self.tuning) == (other.digest, other.tuning)


class HistoryDocument(Struct, frozen=True):
    entries: tuple[SlotRecord, ...] = ()
    trials: tuple[CachedTrial, ...] = ()
    config_tuning: PolicySettings | None = None
    """What the running policies were admitted with."""


def history_file(state_dir: Path) -> StateFile[HistoryDocument]:
    return StateFile(state_dir / "slot-history.json", _parse, limit=16 * MIB)


def backup_file(state_dir: Path) -> StateFile[HistoryDocument]:
    """A second copy, so that one damaged file does not part a policy from its tuning."""
    return StateFile(state_dir / "slot-history.backup.json", _parse, limit=16 * MIB)


def _parse(table: dict[str, Any]) -> HistoryDocument:
    """In a file that was mended by hand, several entries may claim a slot. The last one counts."""
    document = schema.parse(HistoryDocument, table)
    running = {each.slot: each for each in document.entries if each.state == "running"}
    entries = (
        structs.replace(each, state="replaced")
        if each.state in ("running", "expected") and each is not running.get(each.slot)
        else each
        for each in document.entries
    )
    return structs.replace(document, entries=tuple(entries))
