"""All that `duckboard fit` says, as a value and as its JSON document."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, to_builtins

from duckboard.bodies.twin.figures import Figures
from duckboard.fit.blame import Blame
from duckboard.fit.changes import Comparison
from duckboard.fit.ranges import Range
from duckboard.fit.result import Fit
from duckboard.fit.sources import Named
from duckboard.protocol.vetbook import date
from duckboard.recording.file import Recording
from duckboard.servos.findings import ServoFinding


class FitResult(Struct, frozen=True, kw_only=True):
    fit: Fit
    recordings: tuple[str, ...]
    recorded_at: str
    body: str
    outside_training: tuple[Range, ...] | None
    """None where the fit is too poor to say."""
    since_early: Comparison | None
    fall: Blame | None
    stored: Path | None
    notes: tuple[str, ...]
    shown: Named
    """The recording for the page."""

    @property
    def findings(self) -> tuple[ServoFinding, ...]:
        return self.fit.findings

    @property
    def figures(self) -> Figures | None:
        return self.fit.figures if self.fit.fitted else None

    @property
    def ok(self) -> bool:
        return not self.findings

    @property
    def verdict(self) -> Literal["fault", "sound", "cannot_tell"]:
        if self.findings:
            return "fault"
        return "sound" if self.fit.good and not self.fit.doubts else "cannot_tell"

    def to_json(self) -> dict[str, Any]:
        keys = ("recordings", "recorded_at", "body", "outside_training", "since_early", "fall")
        document: dict[str, Any] = to_builtins(
            {
                "ok": self.ok,
                "verdict": self.verdict,
                **to_builtins(self.fit),
                "figures": self.figures,
                **{key: getattr(self, key) for key in keys},
                "stored": self.stored and self.stored.as_posix(),
                "notes": self.notes,
            }
        )
        return document


def date_of(recording: Recording) -> str:
    return date(int(recording.header["wall_time"]))
