"""What the gate says of a file that passed."""

from pathlib import Path

from msgspec import Struct

from duckboard.errors import Notice
from duckboard.model.declarations import NOTHING_DECLARED, Declared
from duckboard.model.metadata import joint_order_difference
from duckboard.paths import LIVE, Root


class Verdict(Struct, frozen=True):
    path: Path
    digest: str
    recurrent: bool
    needs_runtime: str
    warnings: tuple[Notice, ...] = ()
    """With the contradictions of a use with no config and no flag."""
    declared: Declared = NOTHING_DECLARED
    synthetic: bool = False
    side_files: tuple[str, ...] = ()  # relative to the model's folder
    root: Root = LIVE
    memory_bytes: int = 0  # what its open session keeps
    step_ms: float | None = None  # where it was run
    main_digest: str = ""
    late: bool = False
    """It passed only with the extra time that a busy machine gets."""

    @property
    def joint_order_difference(self) -> str | None:
        return joint_order_difference(self.declared.metadata)

    def to_json(self) -> dict[str, object]:
        provenance = self.declared.provenance
        return {
            "path": str(self.path),
            "digest": self.digest,
            "recurrent": self.recurrent,
            "needs_runtime": self.needs_runtime,
            "warnings": [each.text for each in self.warnings],
            "warning_codes": [each.code for each in self.warnings],
            "joint_order_difference": self.joint_order_difference,
            "synthetic": self.synthetic,
            "side_files": list(self.side_files),
            "run": provenance.run,
            "checkpoint": provenance.checkpoint,
            "step_ms": self.step_ms,
        }
