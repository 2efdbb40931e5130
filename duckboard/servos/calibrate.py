"""Measures each joint's offset and the IMU's tilt, in a pose that a person can make by eye."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from duckboard import robot
from duckboard.bodies.body import BodyFault, Floats
from duckboard.bodies.bus.calibration import Calibration, Tilt
from duckboard.bodies.bus.servo import Need
from duckboard.bodies.bus.survey import roll_call
from duckboard.servos import imu_test
from duckboard.servos.bench import Bench, Stopped, maybe_powered
from duckboard.servos.results import WARNING, Finding, finding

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


@dataclass(frozen=True)
class Measurement:
    calibration: Calibration
    findings: list[Finding]


def measure(bench: Bench, ask_first: bool) -> Measurement:
    """`bench` must have no calibration. It never turns torque on."""
    _require_sound_servos(bench)
    bench.technician.tell("Support the robot by its trunk. Every joint will go limp at once.")
    if ask_first:
        bench.require_consent("Go ahead?")
    if powered := maybe_powered(bench.cut_torque()):
        raise _fault(powered[0])
    if dead := next(imu_test.liveness_findings(bench), None):
        raise _fault(dead)
    tilt = imu_test.tilt_of(_held(bench, "Hold the trunk level", imu_test.steady_gravity))
    findings = list(_tilt_findings(bench, tilt))
    offsets = dict.fromkeys(robot.JOINT_NAMES, 0.0)
    for step, joints in _STEPS:
        errors = _held(bench, step, partial(_steady_angles, joints)) - POSE[joints]
        offsets |= zip(robot.JOINT_NAMES[joints], errors.round(4).tolist(), strict=True)
    findings += _offset_findings(offsets, bench.limits.max_trim_rad)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    rounded = Tilt(round(tilt.roll, 2), round(tilt.pitch, 2))
    return Measurement(Calibration(offsets, rounded, now), findings)


def _require_sound_servos(bench: Bench) -> None:
    """An offset that was measured through a wrong setting would be wrong once that is mended."""
    found = roll_call(bench.wire)
    if found.missing:  # a bad cable need not keep it from measuring
        found = roll_call(bench.wire)
    if fault := found.missing_fault() or found.swap_fault():
        raise fault
    wrong = [each for each in found.wrong_settings if each.blocks_enable]
    if wrong := [*wrong, *found.differences(Need.MOTION, None)]:
        raise BodyFault(
            "; ".join(map(str, wrong)),
            expected="the right settings in every servo",
            found=f"{len(wrong)} wrong",
            fix="run `duckboard servo fix` first",
        )


def _steady_angles(joints: slice, bench: Bench) -> Floats | None:
    return bench.when_still(lambda: bench.angles(list(robot.SERVO_IDS[joints])))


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


def _tilt_findings(bench: Bench, tilt: Tilt) -> Iterator[Finding]:
    if tilt.degrees > bench.limits.max_trim_deg:
        yield imu_test.mount_finding(bench, tilt)
    elif tilt.degrees > NOTABLE_DEGREES:
        evidence = f"on a level trunk it reads {tilt.degrees:.1f} degrees"
        repair = "the calibration makes up for it"
        yield finding("imu_tilted", robot.IMU_ID, "is tilted", evidence, repair, WARNING)


def _offset_findings(offsets: dict[str, float], most_rad: float) -> Iterator[Finding]:
    for servo_id, offset in zip(robot.SERVO_IDS, offsets.values(), strict=True):
        evidence = f"it reads {offset:+.3f} rad ({math.degrees(offset):+.1f} degrees) off"
        if abs(offset) > most_rad:
            what = f"is off by more than a trim, which is {most_rad:g} rad at most"
            repair = "if the pose was held, reseat its horn; then calibrate again"
            yield finding("horn", servo_id, what, evidence, repair)
        elif abs(offset) > NOTABLE_RAD:
            repair = "the calibration makes up for it"
            yield finding("offset", servo_id, "has an offset", evidence, repair, WARNING)


def _fault(cause: Finding) -> BodyFault:
    expected = "limp servos and a live IMU"
    return BodyFault(cause.message, expected=expected, found=cause.evidence, fix=cause.repair)
