"""Changes of policies that a client can follow to their end, and the slots' history."""

from collections.abc import Mapping, Sequence

from duckboard.errors import Fault
from duckboard.protocol.answers import FaultReport, Intent
from duckboard.protocol.message import Message
from duckboard.protocol.policies import Slot


class Replaced(Fault):
    code = "load.replaced"

    @classmethod
    def by(cls, slot: str, given: str, other: str, why: str | None = None) -> "Replaced":
        cause = why or f"another change has put {other} there"
        return cls(
            f"{given} was loaded, but {slot} no longer runs it: {cause}",
            expected=f"that {slot} runs {given}",
            found=other,
            fix="see `duckboard history`, and load it again if it is the one to keep",
        )


class Ticket(Intent):
    change: int = 0
    """The number to give to `duckboard.change`."""


class ChangeReport(Message):
    ended: bool
    progress: str
    fault: FaultReport | None = None
    """Why what was asked for does not run."""
    reason: str | None = None
    """Why nothing had to change."""
    warnings: Sequence[str] = ()
    warning_codes: Sequence[str] = ()
    slots: Sequence[Slot] = ()


class HistoryEntry(Message):
    slot: str
    """A slot's name, or `skill NAME`."""
    state: str
    """running, replaced, undone, withdrawn (it failed its probation) or refused (by its trial)."""
    path: str | None
    source: str | None
    default: bool
    digest: str | None
    tuning: Mapping[str, float]
    trial: str | None
    trial_reason: str | None
    loaded_at: float
    driven_s: float
    falls: int
    probation: bool
    note: str | None
    run: str | None
    checkpoint: str | None
    """With `run`, what the file says of its training."""


class SlotHistory(Message):
    history: Sequence[HistoryEntry]
    """Slot by slot, the latest first."""
    warnings: Sequence[str]
