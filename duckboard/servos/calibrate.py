"""Measures each joint's offset and the IMU's tilt, in a pose that a person can make by eye."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.body import BodyFault, Floats
from duckboard.bodies.bus.calibration import Calibration, Tilt
from duckboard.servos import imu_test
from duckboard.servos.bench import Bench, Stopped, maybe_powered
from duckboard.servos.findings import WARNING, ServoFinding, finding
from duckboard.servos.inspection import inspect
from duckboard.servos.judge import judge
from duckboard.servos.wear import worn

POSE = tuple(
    robot.MOUTH_CLOSED_RAD if joint == robot.MOUTH else 0.0 for joint in range(robot.JOINT_COUNT)
)
# Under these, an offset is as likely to be the hand's as the robot's.
NOTABLE_RAD = 0.04
NOTABLE_DEGREES = 2.0

_LEG = "shin plumb, sole level and pointing ahead, knee axis 36 mm behind the hip's"
_STEPS = (
    (f"Hold the left leg at zero ({_LEG})", slice(0, 5)),
    (f"Hold the right leg at zero ({_LEG})", slice(10, 15)),
    ("Hold the head at zero (neck plumb, head level and facing ahead, mouth shut)", slice(5, 10)),
)
_TRIES = 3
_MADE_UP_FOR = "the calibration makes up for it"
# These change no reading of a limp joint, but for the first, which is what is measured here.
_NO_HINDRANCE = ("out_of_range", "hardware_error", "battery_low", "old_firmware", "wrong_model")


class Measurement(Struct, frozen=True):
    calibration: Calibration
    findings: list[ServoFinding]


def measure(bench: Bench, ask_first: bool) -> Measurement:
    """Every joint and the IMU. `bench` must have no calibration. It never turns torque on."""
    _go_limp(bench, None, ask_first)
    tilt = imu_test.tilt_of(_held(bench, "Hold the trunk level", imu_test.steady_gravity))
    findings = list(_tilt_findings(bench, tilt))
    offsets: dict[str, float] = {}
    for step, joints in _STEPS:
        offsets |= _offsets(bench, step, robot.SERVO_IDS[joints])
    findings += _offset_findings(offsets, bench.limits.max_trim_rad)
    rounded = Tilt(round(tilt.roll, 2), round(tilt.pitch, 2))
    return Measurement(
        Calibration(imu_tilt_deg=rounded, measured_at=_now()).with_offsets(offsets), findings
    )


def measure_one(bench: Bench, servo_id: int, stored: Calibration, ask_first: bool) -> Measurement:
    """The other joints and the IMU keep what is stored, and need not answer."""
    _go_limp(bench, servo_id, ask_first)
    step = next(step for step, joints in _STEPS if servo_id in robot.SERVO_IDS[joints])
    offsets = _offsets(bench, step, [servo_id])
    findings = list(_offset_findings(offsets, bench.limits.max_trim_rad))
    return Measurement(replace(stored.with_offsets(offsets), measured_at=_now()), findings)


def _go_limp(bench: Bench, only: int | None, ask_first: bool) -> None:
    """An offset that was measured through a wrong setting would be wrong once that is mended."""
    condition = inspect(bench.wire, bench.settings, Calibration(), bench.pause, pings=1).condition
    if condition.missing:  # a bad cable need not keep it from measuring
        condition = inspect(
            bench.wire, bench.settings, Calibration(), bench.pause, pings=1
        ).condition
    for found in judge(condition, bench.settings):
        concerns_it = only is None or found.joint == robot.joint_name(only)
        if found.unsafe and found.id not in _NO_HINDRANCE and concerns_it:
            raise _fault(found)
    if only in condition.missing:
        raise _fault(next(each for each in judge(condition, bench.settings) if each.unsafe))
    bench.technician.tell("Support the robot by its trunk. Every joint will go limp at once.")
    if ask_first:
        bench.require_consent("Go ahead?")
    if powered := maybe_powered([i for i in bench.cut_torque() if i not in condition.missing]):
        raise _fault(powered[0])


def _offsets(bench: Bench, step: str, servo_ids: Sequence[int]) -> dict[str, float]:
    angles = _held(bench, step, partial(_steady_angles, servo_ids))
    errors = angles - [POSE[robot.SERVO_IDS.index(each)] for each in servo_ids]
    return dict(zip(map(robot.joint_name, servo_ids), errors.round(4).tolist(), strict=True))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _steady_angles(servo_ids: Sequence[int], bench: Bench) -> Floats | None:
    return bench.when_still(lambda: bench.angles(list(servo_ids)))


def _held(bench: Bench, step: str, look: Callable[[Bench], Floats | None]) -> Floats:
    for _ in range(_TRIES):
        try:
            bench.ask(f"{step}, then press Enter.")
        except EOFError:
            raise Stopped("input ended, and only a person can make the pose") from None
        if (steady := look(bench)) is not None:
            return steady
        bench.technician.tell("It did not keep still.")
    raise Stopped(f"it did not keep still in {_TRIES} tries")


def _tilt_findings(bench: Bench, tilt: Tilt) -> Iterator[ServoFinding]:
    if tilt.degrees > bench.limits.max_trim_deg:
        yield imu_test.mount_finding(bench, tilt)
    elif tilt.degrees > NOTABLE_DEGREES:
        evidence = f"on a level trunk it reads {tilt.degrees:.1f} degrees"
        yield finding("imu_tilted", None, "the IMU is tilted", evidence, _MADE_UP_FOR, WARNING)


def _offset_findings(offsets: dict[str, float], most_rad: float) -> Iterator[ServoFinding]:
    for joint, offset in offsets.items():
        servo_id = robot.SERVO_IDS[robot.JOINT_NAMES.index(joint)]
        evidence = f"it reads {offset:+.3f} rad ({math.degrees(offset):+.1f} degrees) off"
        if abs(offset) > most_rad:
            what = f"{joint} is off by more than a trim, which is {most_rad:g} rad at most"
            repair = "if the pose was held, reseat its horn; then calibrate again"
            yield finding("horn", servo_id, what, evidence, repair)
        elif abs(offset) > NOTABLE_RAD:
            yield replace(worn("offset", servo_id, evidence, WARNING), repair=_MADE_UP_FOR)


def _fault(cause: ServoFinding) -> BodyFault:
    expected = cause.expected or "limp servos"
    return BodyFault(cause.message, expected=expected, found=cause.evidence, fix=cause.repair)
