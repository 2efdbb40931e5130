"""`selftest.json`: the last test's figures, the findings that still stand, and the baseline."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from duckboard import robot, schema
from duckboard.servos.findings import ServoFinding, Step, none_failed
from duckboard.state_file import StateFile

_MOUTH = robot.JOINT_NAMES[robot.MOUTH]
_BLANK = {"joint": None, "message": "", "evidence": "", "repair": ""}
_UNSAFE = {"swapped", "reversed", "jammed", "weak", "loose", "wrong_board", "imu_mount"}


class Measures(Struct, frozen=True, kw_only=True):
    """Of one joint. They depend on neither gain nor supply, so tests can be compared."""

    travel_rad: float
    peak_ma: float
    """Of the supply. The other currents are the motor's."""
    ma_per_rad: float | None = None
    """At a stall, for each radian between goal and joint, at a gain of 100 and 7.4 V."""
    lag_s: float | None = None
    """At that gain and supply."""
    friction_ma: float | None = None
    """Less what a sound gearbox adds under this joint's load."""
    load_ma: float | None = None
    strength: float | None = None
    """Its torque, as a share of the twin's."""
    backlash_deg: float | None = None
    """Each way."""


class Battery(Struct, frozen=True, kw_only=True):
    volts: float
    lowest_volts: float
    ohms: float | None


class Selftest(Struct, frozen=True, kw_only=True):
    ok: bool
    finished_at: str = ""
    guided: bool = False
    """Whether a person did the steps by hand."""
    findings: tuple[ServoFinding, ...] = ()
    joints: dict[str, Measures] = {}
    loss_percent: dict[str, float] = {}
    """By device id."""
    battery: Battery | None = None
    baseline: dict[str, Measures] = {}
    """Each joint as it was in the last test that it passed with no fault in the robot."""

    def standing(self, repeated: Collection[tuple[Step, str | None]]) -> list[ServoFinding]:
        """Its findings that a test which repeated those steps, on those joints, has not cleared."""
        return [
            replace(each, found_at=each.found_at or self.finished_at)
            for each in self.findings
            if each.step and (each.step, each.joint) not in repeated
        ]


def in_step(step: Step, found: ServoFinding) -> ServoFinding:
    """The agent cannot see such a fault itself, so the record must keep it from walking."""
    unsafe = found.failed and found.id in _UNSAFE and found.joint != _MOUTH
    return replace(found, step=step, unsafe=unsafe)


def how_to_clear(findings: Collection[ServoFinding]) -> str:
    by_hand = any(each.step in ("hand", "tipping") for each in findings)
    how = " with its steps by hand, so without --yes" if by_hand else ""
    last = f"then, with the daemon stopped, pass `duckboard selftest`{how}"
    return "; ".join([*dict.fromkeys(each.repair for each in findings), last])


def sound_joints(
    findings: Collection[ServoFinding], joints: dict[str, Measures]
) -> dict[str, Measures]:
    """A fault in one joint may spoil the figures of its neighbours too."""
    named = {each.joint for each in findings}
    return {j: own for j, own in joints.items() if j not in named} if none_failed(findings) else {}


def selftest_file(state_dir: Path) -> StateFile[Selftest]:
    return StateFile(state_dir / "selftest.json", _parse)


def forget_baseline(state_dir: Path, joints: Collection[str]) -> None:
    """For joints that now have another servo. Raises a Fault for a file that cannot be read."""
    file = selftest_file(state_dir)
    if (test := file.read()) and test.baseline.keys() & set(joints):
        kept = {joint: own for joint, own in test.baseline.items() if joint not in joints}
        file.write(replace(test, baseline=kept))


def _parse(document: dict[str, Any]) -> Selftest:
    # A fault must keep counting, even if a field of it is missing.
    if isinstance(found := document.get("findings"), list):
        filled = [_BLANK | each if isinstance(each, dict) else each for each in found]
        document = document | {"findings": filled}
    test = schema.parse(Selftest, document)
    if "baseline" in document:
        return test
    # Release 0.2.0 stored neither a baseline nor the step of a finding.
    findings = tuple(
        in_step(step, each) if (step := _step_of(each, test)) else each for each in test.findings
    )
    return replace(test, findings=findings, baseline=sound_joints(findings, test.joints))


def _step_of(found: ServoFinding, test: Selftest) -> Step | None:
    match found.id:
        case "swapped" | "loose" if test.guided:
            return "hand"
        case "wrong_board" | "imu_mount" | "imu_tilted" if test.guided:
            return "tipping"
        case "jammed" | "weak" | "loose" | "slower":
            return "sweep"
        case "reversed" if found.joint in test.joints:
            return "sweep"
        case "battery_sags":
            return "battery"
    return None
