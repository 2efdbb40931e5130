"""Each joint's offset and the IMU's tilt, kept in a file since robotd resets the servos' own."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, defstruct, field
from msgspec.structs import asdict, replace

from duckboard import robot, schema
from duckboard.errors import Fault
from duckboard.state_file import DamagedState, StateFile

# No setting can raise a trim past these, so that a damaged number cannot throw a joint far.
MAX_OFFSET_RAD = 0.5
MAX_TILT_DEGREES = 30

_Offset = Annotated[float, Meta(ge=-MAX_OFFSET_RAD, le=MAX_OFFSET_RAD)]
_Tilt = Annotated[float, Meta(ge=-MAX_TILT_DEGREES, le=MAX_TILT_DEGREES)]
_Offsets: Any = defstruct("Offsets", [(joint, _Offset) for joint in robot.JOINT_NAMES])
_AGAIN = "stop the daemon, and run `duckboard calibrate`"


class Tilt(Struct, frozen=True):
    """What the IMU reads while the trunk is level. Roll is right side down, and pitch nose down."""

    roll: _Tilt
    pitch: _Tilt

    @property
    def degrees(self) -> float:
        cosine = math.cos(math.radians(self.roll)) * math.cos(math.radians(self.pitch))
        return math.degrees(math.acos(cosine))


LEVEL = Tilt(0.0, 0.0)


class Calibration(Struct, frozen=True):
    offsets_rad: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(robot.JOINT_NAMES, 0.0)
    )
    """What each joint's servo reads, less the joint's true angle."""
    imu_tilt_deg: Tilt = LEVEL
    measured_at: str | None = None

    def with_offsets(self, offsets: Mapping[str, float]) -> "Calibration":
        return replace(self, offsets_rad={**self.offsets_rad, **offsets})


class _Stored(Struct, frozen=True):
    offsets_rad: _Offsets
    imu_tilt_deg: Tilt
    measured_at: str | None = None


def _parse(document: dict[str, Any]) -> Calibration:
    stored = schema.parse(_Stored, document)
    return Calibration(asdict(stored.offsets_rad), stored.imu_tilt_deg, stored.measured_at)


def calibration_file(state_dir: Path) -> StateFile[Calibration]:
    return StateFile(state_dir / "calibration.json", _parse)


def read_calibration(state_dir: Path) -> Calibration | None:
    """None if there never was one. Raises a Fault for one that is unusable, or was kept aside."""
    file = calibration_file(state_dir)
    try:
        calibration = file.read()
    except DamagedState as damage:
        damage.fix = f"mend the file; or {_AGAIN}"
        raise
    if calibration is None and (aside := file.kept_aside()):
        raise DamagedState(
            f"was damaged, and is kept as {aside[-1].name}",
            expected=f"a sound {file.path.name}",
            found="none",
            fix=f"mend {aside[-1]} and move it back; or {_AGAIN}",
            path=file.path,
        )
    return calibration


def usable_calibration(state_dir: Path) -> tuple[Calibration, Fault | None]:
    """Never fails: without a sound file, every offset is zero. A damaged one is moved aside."""
    if fault := calibration_file(state_dir).recover().fault:
        if isinstance(fault, DamagedState):
            fault.fix = f"mend it and move it back; or {_AGAIN}"
        return Calibration(), fault
    try:
        return read_calibration(state_dir) or Calibration(), None
    except Fault as earlier:
        return Calibration(), earlier


def write_calibration(state_dir: Path, calibration: Calibration) -> Path:
    """A damaged file is kept aside. One that is newer, or cannot be read, raises its Fault."""
    file = calibration_file(state_dir)
    if (old := file.recover()).fault and not old.writable:
        raise old.fault
    file.write(calibration)
    return file.path


def clear_offset(state_dir: Path, joint: str) -> float:
    """Forget the offset of a joint that has a new servo. Returns what it was."""
    calibration = calibration_file(state_dir).read()
    if calibration is None or not (offset := calibration.offsets_rad[joint]):
        return 0.0
    write_calibration(state_dir, calibration.with_offsets({joint: 0.0}))
    return offset
