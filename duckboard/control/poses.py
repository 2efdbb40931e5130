"""The poses that the agent ramps to (robotd's, in rad), and whether the robot stands or sits."""

import math
import operator
from enum import StrEnum, auto

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats, Sample
from duckboard.robot.kinematics import feet
from duckboard.robot.links import STANDING_HEIGHT

# Of the standing height. The home pose reads 0.97, and real seats 0.15 to 0.39.
_SEATED_BELOW, _STANDING_ABOVE = 0.5, 0.8
_LYING_PAST_Z = -math.cos(math.radians(45))


def _mirrored(left_leg: tuple[float, ...], head: tuple[float, ...]) -> Floats:
    return np.concatenate([left_leg, head, np.negative(left_leg)])


HOME = np.array(robot.HOME_POSE)
SEAT = _mirrored((0, 0, -0.4079, 1.35, 0), robot.HOME_POSE[5:10])
PICKED_UP = HOME + _mirrored((0, -0.1, 0.038, -0.145, 0.044), (-0.096, 0.008, 0, 0, 0))
# Measured on a robot that lay with no torque, so nothing moves when torque is cut there.
REST = np.array(
    [
        *(0.3129, 0.4050, -0.2338, 1.5493, 0.5522),
        *(0.9572, 1.4787, -0.0129, -0.0522, -0.0121),
        *(0.0353, -0.5660, 0.2853, -1.4696, -0.4096),
    ]
)


class Posture(StrEnum):
    STANDING = auto()
    SEATED = auto()
    LYING = auto()
    UNSURE = auto()


def judge_posture(sample: Sample) -> Posture:
    """By how far below the trunk the feet are."""
    gravity, angles = sample.gravity.tolist(), sample.positions.tolist()
    if not math.isfinite(sum(gravity) + sum(angles)):
        return Posture.UNSURE
    if gravity[2] > _LYING_PAST_Z:
        return Posture.LYING
    depths = [sum(map(operator.mul, gravity, foot)) for foot in feet(angles)]
    share = sum(depths) / len(depths) / STANDING_HEIGHT
    if share < _SEATED_BELOW:
        return Posture.SEATED
    return Posture.STANDING if share > _STANDING_ABOVE else Posture.UNSURE
