"""Each joint's offset and the IMU's tilt, kept in a file since robotd resets the servos' own."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, make_dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from duckboard import robot, schema
from duckboard.errors import Notice
from duckboard.state_file import StateFile

# No setting can raise a trim past these, so that a damaged number cannot throw a joint far.
MAX_OFFSET_RAD = 0.5
MAX_TILT_DEGREES = 30

_Offset = Annotated[float, Meta(ge=-MAX_OFFSET_RAD, le=MAX_OFFSET_RAD)]
_Tilt = Annotated[float, Meta(ge=-MAX_TILT_DEGREES, le=MAX_TILT_DEGREES)]
_Offsets: Any = make_dataclass("Offsets", [(joint, _Offset) for joint in robot.JOINT_NAMES])


@dataclass(frozen=True)
class Tilt:
    """What the IMU reads while the trunk is level. Roll is right side down, and pitch nose down."""

    roll: _Tilt
    pitch: _Tilt

    @property
    def degrees(self) -> float:
        cosine = math.cos(math.radians(self.roll)) * math.cos(math.radians(self.pitch))
        return math.degrees(math.acos(cosine))


LEVEL = Tilt(0.0, 0.0)


@dataclass(frozen=True)
class Calibration:
    offsets_rad: Mapping[str, float] = field(
        default_factory=lambda: dict.fromkeys(robot.JOINT_NAMES, 0.0)
    )
    """What each joint's servo reads, less the joint's true angle."""
    imu_tilt_deg: Tilt = LEVEL
    measured_at: str | None = None


@dataclass(frozen=True)
class _Stored:
    offsets_rad: _Offsets
    imu_tilt_deg: Tilt
    measured_at: str | None = None


def _parse(document: dict[str, Any]) -> Calibration:
    stored = schema.parse(_Stored, document)
    return Calibration(vars(stored.offsets_rad), stored.imu_tilt_deg, stored.measured_at)


def calibration_file(state_dir: Path) -> StateFile[Calibration]:
    return StateFile(state_dir / "calibration.json", _parse)


def usable_calibration(state_dir: Path) -> tuple[Calibration, Notice | None]:
    """Never fails: without a sound file, every offset is zero. A damaged one is moved aside."""
    found = calibration_file(state_dir).recover()
    text = f"{found.fault}; no offsets are applied until `duckboard calibrate` has run"
    return found.value or Calibration(), Notice("calibration", text) if found.fault else None


def write_calibration(state_dir: Path, calibration: Calibration) -> Path:
    file = calibration_file(state_dir)
    file.recover()  # keeps a damaged one aside
    file.write(asdict(calibration))
    return file.path


def clear_offset(state_dir: Path, joint: str) -> float:
    """Forget the offset of a joint that has a new servo. Returns what it was."""
    calibration = calibration_file(state_dir).read()
    if calibration is None or not (offset := calibration.offsets_rad[joint]):
        return 0.0
    offsets = {**calibration.offsets_rad, joint: 0.0}
    write_calibration(state_dir, replace(calibration, offsets_rad=offsets))
    return offset
