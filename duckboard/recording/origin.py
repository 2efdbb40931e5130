"""Which robot a recording is of, and what had been done to that robot by then."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

REAL_BODY = "bus"
IMU = "imu"


class Parts(Struct, frozen=True, kw_only=True):
    """A repair is told by a change in these, since the board's clock is often wrong."""

    replacements: dict[str, int] = {}
    """How many servos each joint has had before its present one."""
    calibration: dict[str, tuple[float, ...]] = {}
    """Each joint's offset, and the IMU's roll and pitch."""
    calibrated_at: str | None = None
    tested_at: str | None = None

    def replaced_since(self, then: "Parts") -> set[str]:
        return {
            joint for joint, n in self.replacements.items() if n > then.replacements.get(joint, 0)
        }

    def calibrated_since(self, then: "Parts") -> set[str]:
        if self.calibrated_at == then.calibrated_at and self.calibration == then.calibration:
            return set()
        changed = {
            name
            for name, values in self.calibration.items()
            if values != then.calibration.get(name, (0.0,) * len(values))
        }
        # `calibrate JOINT` changes one value. A whole calibration may find some as they were.
        return changed if len(changed) == 1 or not self.calibrated_at else set(self.calibration)

    def repaired_since(self, then: "Parts") -> bool:
        return bool(self.replaced_since(then) or self.calibrated_since(then))


class Origin(Struct, frozen=True, kw_only=True):
    """These are fields of a recording's header. Releases up to 0.2.0 wrote only `body`."""

    body: str = ""
    board: str | None = None
    """A digest of the board's serial number."""
    parts: Parts | None = None

    def same_robot(self, other: "Origin") -> bool:
        """As far as both can tell."""
        boards = {self.board, other.board} - {None}
        return self.body == other.body and len(boards) < 2

    def repaired_since(self, then: "Origin") -> bool:
        return bool(self.parts and then.parts and self.parts.repaired_since(then.parts))

    def speaks_for(self, body: str | None) -> bool:
        """A simulation says nothing of real servos."""
        return self.body == REAL_BODY or body != REAL_BODY


def origin_of(header: Mapping[str, Any]) -> Origin:
    try:
        return msgspec.convert(header, Origin)
    except (msgspec.ValidationError, UnicodeError):
        return Origin()
