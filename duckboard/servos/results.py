"""What a self-test found, and the file that keeps the last one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from duckboard import robot
from duckboard.protocol.message import Message
from duckboard.schema import Mismatch
from duckboard.state_file import StateFile

FAILED, WARNING = "failed", "warning"


class Finding(Message):
    id: str
    severity: str
    joint: str | None
    message: str
    evidence: str
    repair: str


class JointFigures(Message):
    travel_rad: float
    peak_ma: float
    ma_per_rad: float
    """The current for each radian between goal and joint."""
    lag_s: float | None
    """Lag and current are scaled to a gain of 100 and 7.4 V, so that tests can be compared."""
    friction_ma: float | None


class BatteryFigures(Message):
    volts: float
    lowest_volts: float
    ohms: float | None


class Selftest(Message):
    ok: bool
    finished_at: str
    guided: bool
    """Whether a person did the steps by hand."""
    findings: Sequence[Finding]
    joints: Mapping[str, JointFigures]
    loss_percent: Mapping[str, float]
    """By device id."""
    battery: BatteryFigures | None


def finding(
    id: str, device_id: int | None, what: str, evidence: str, repair: str, severity: str = FAILED
) -> Finding:
    """For a servo, `what` continues a sentence that begins with its joint."""
    joint = dict(zip(robot.SERVO_IDS, robot.JOINT_NAMES, strict=True)).get(device_id or 0)
    subject = "the IMU" if device_id == robot.IMU_ID else joint
    message = f"{subject} {what}" if subject else what
    return Finding(
        id=id, severity=severity, joint=joint, message=message, evidence=evidence, repair=repair
    )


def none_failed(findings: Sequence[Finding]) -> bool:
    return all(each.severity != FAILED for each in findings)


def last_selftest(state_dir: Path) -> Selftest | None:
    """None if there has been none. Raises a Fault for a file that cannot be read."""
    return _file(state_dir).read()


def save_selftest(state_dir: Path, test: Selftest) -> None:
    _file(state_dir).write(test.to_json())


def _file(state_dir: Path) -> StateFile[Selftest]:
    return StateFile(state_dir / "selftest.json", _parse)


def _parse(document: dict[str, Any]) -> Selftest:
    if not isinstance(document.get("ok"), bool):
        raise Mismatch("ok", "true or false", "something else")
    return Selftest.read(document)
