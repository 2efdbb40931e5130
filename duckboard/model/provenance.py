"""The training run and the checkpoint that a model says it came from. For display only."""

from collections.abc import Mapping
from pathlib import PureWindowsPath

from msgspec import Struct

METADATA_KEYS = ("run_path", "checkpoint")
# Exporters write these where they know no run.
_PLACEHOLDERS = ("", "none", "null", "local")
_LONGEST = 200


class Provenance(Struct, frozen=True):
    run: str | None = None
    checkpoint: str | None = None

    def __str__(self) -> str:
        parts = {"run": self.run, "checkpoint": self.checkpoint}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value)

    def completed_by(self, other: "Provenance") -> "Provenance":
        """A checkpoint's number means nothing in another run, so two runs are never mixed."""
        if self.run and other.run and self.run != other.run:
            return self
        return Provenance(self.run or other.run, self.checkpoint or other.checkpoint)


def from_metadata(metadata: Mapping[str, str]) -> Provenance:
    """`run_path` is a run's name, or the checkpoint's file, whose folder is named after its run."""
    run, checkpoint = (_text(metadata.get(key)) for key in METADATA_KEYS)
    # This kind of path splits at both kinds of slash.
    if run and (file := PureWindowsPath(run)).suffix.lower() in (".pt", ".pth"):
        return Provenance(file.parent.name or None, checkpoint or file.stem.removeprefix("model_"))
    return Provenance(run, checkpoint)


def from_manifest(training: Mapping[str, object]) -> Provenance:
    return Provenance(_text(training.get("run")), _text(training.get("checkpoint")))


def _text(value: object) -> str | None:
    text = str(value).strip() if type(value) in (str, int) else ""
    # The end of a long path has the names that matter.
    return text[-_LONGEST:] if text.isprintable() and text.lower() not in _PLACEHOLDERS else None
