"""Whether the IMU is mounted as the config says."""

import math
from collections.abc import Iterator

import numpy as np

from duckboard import robot
from duckboard.bodies.body import BodyFault, Floats
from duckboard.bodies.bus import imu
from duckboard.bodies.bus.calibration import LEVEL, Tilt
from duckboard.servos.bench import Bench
from duckboard.servos.by_hand import SKIP
from duckboard.servos.findings import WARNING, ServoFinding, finding
from duckboard.servos.inspection import read_imu

_GRAVITY = slice(3, 6)
_HAND_STILL = 0.03
_LEAST_TIP_DEGREES = 10
_MOST_HEADING_ERROR_DEGREES = 35
# A hanging trunk is seldom level, and it swings as the head moves.
_MOST_ASKEW_DEGREES = 10
_TOPPLED_DEGREES = 45
# Each tip, and the way in which it swings gravity in the trunk's frame.
_TIPS = {"forward, nose down": (1, 0, 0), "to its right, right side down": (0, -1, 0)}
_REFIT = "refit the IMU board as it is drawn, and check `version` under [board]"


def gravity_now(bench: Bench) -> Floats:
    """Calibrated, in the trunk's frame."""
    return _gravity(bench, bench.settings.board.version, bench.calibration.imu_tilt_deg)


def steady_gravity(bench: Bench) -> Floats | None:
    return bench.when_still(lambda: gravity_now(bench), _HAND_STILL)


def askew_findings(gravity: Floats) -> Iterator[ServoFinding]:
    """With nobody to hold the trunk level, a tilt may be the trunk's as well as the IMU's."""
    if (degrees := tilt_of(gravity).degrees) > _MOST_ASKEW_DEGREES:
        what, evidence = (
            "the IMU is tilted, or the robot does not hang level",
            f"{degrees:.0f} degrees",
        )
        repair = "hang it level, feet off the ground, and run `duckboard selftest` without --yes"
        yield finding("imu_tilted", None, what, evidence, repair, WARNING)


def require_still_hanging(bench: Bench, hung: Floats) -> None:
    """On the floor, sound joints would be judged weak or loose."""
    if (degrees := _degrees_between(hung, gravity_now(bench))) > _TOPPLED_DEGREES:
        raise BodyFault(
            "the robot has toppled, so its joints cannot be judged",
            expected="a trunk that hangs still",
            found=f"the trunk turned by {degrees:.0f} degrees",
            fix="hang it by its trunk, with its feet off the ground, and run the test again",
        )


def tilt_of(gravity: Floats) -> Tilt:
    x, y, z = gravity.tolist()
    return Tilt(math.degrees(math.atan2(-y, -z)), math.degrees(math.atan2(x, math.hypot(y, z))))


def mount_finding(bench: Bench, tilt: Tilt) -> ServoFinding:
    """For a tilt, measured on a level trunk, that is too large for a trim."""
    evidence = f"on a level trunk it reads a tilt of {tilt.degrees:.0f} degrees"
    most = bench.limits.max_trim_deg
    if boards := [b for b in robot.BOARDS if tilt_of(_gravity(bench, b)).degrees <= most]:
        what = f"the IMU is not mounted as on a {bench.settings.board.version} board"
        repair = f"set `version` under [board] to {' or '.join(boards)}, whichever this robot has"
        return finding("wrong_board", None, what, evidence, repair)
    return finding("imu_mount", None, "the IMU is badly mounted", evidence, _REFIT)


def tipping_findings(bench: Bench) -> Iterator[ServoFinding]:
    limits = bench.limits
    level = _held(bench, "Hold the trunk level")
    if level is None:
        yield _unchecked("it was skipped, or the trunk did not keep still")
        return
    if (tilt := tilt_of(level)).degrees > limits.max_trim_deg:
        yield mount_finding(bench, tilt)
        return
    if tilt.degrees > limits.max_level_error_deg:
        evidence = f"on a level trunk it reads {tilt.degrees:.1f} degrees"
        yield finding(
            "imu_tilted", None, "the IMU is tilted", evidence, "run `duckboard calibrate`"
        )
    for tip, way in _TIPS.items():
        tipped = _held(bench, f"Tip the robot {tip}, by about 30 degrees")
        if tipped is None or _degrees_between(level, tipped) < _LEAST_TIP_DEGREES:
            yield _unchecked(f"it saw no steady tip {tip}")
            return
        error = _degrees_between((tipped - level) * (1, 1, 0), np.array(way))
        if error > _MOST_HEADING_ERROR_DEGREES:
            evidence = f"it saw the tip {tip}, {error:.0f} degrees from that direction"
            yield finding("imu_mount", None, "the IMU is turned in its mount", evidence, _REFIT)
            return


def _held(bench: Bench, how: str) -> Floats | None:
    return None if bench.ask(f"{how}, then press Enter.") == SKIP else steady_gravity(bench)


def _unchecked(why: str) -> ServoFinding:
    what = "the IMU was not checked for its mount"
    return finding("unchecked", None, what, why, "run `duckboard selftest` again", WARNING)


def _gravity(bench: Bench, board: str, tilt: Tilt = LEVEL) -> Floats:
    sensor = imu.Imu(board, tilt.roll, tilt.pitch)
    readings = [sensor.decode(read_imu(bench.wire)) for _ in range(3)]  # to fill its median filter
    return np.array(readings[-1][_GRAVITY])


def _degrees_between(a: Floats, b: Floats) -> float:
    return math.degrees(math.atan2(np.linalg.norm(np.cross(a, b)), a @ b))
