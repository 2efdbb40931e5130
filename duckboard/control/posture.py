"""Whether the robot stands, sits or lies, from its joints and its IMU."""

import math
import operator
from collections.abc import Sequence
from enum import StrEnum, auto

from duckboard.bodies.body import Sample
from duckboard.robot.kinematics import feet
from duckboard.robot.links import STANDING_HEIGHT

# Of the standing height. The home pose reads 0.97, and real seats 0.15 to 0.39.
_SEATED_BELOW, _STANDING_ABOVE = 0.5, 0.8
_LYING_PAST_Z = -math.cos(math.radians(45))


class Posture(StrEnum):
    STANDING = auto()
    SEATED = auto()
    LYING = auto()
    UNSURE = auto()


def judge_posture(sample: Sample, assumed_gravity: Sequence[float] | None = None) -> Posture:
    """By how far below the trunk the feet are."""
    gravity, angles = assumed_gravity or sample.gravity.tolist(), sample.positions.tolist()
    if not math.isfinite(sum(gravity) + sum(angles)):
        return Posture.UNSURE
    if gravity[2] > _LYING_PAST_Z:
        return Posture.LYING
    depths = [sum(map(operator.mul, gravity, foot)) for foot in feet(angles)]
    share = sum(depths) / len(depths) / STANDING_HEIGHT
    if share < _SEATED_BELOW:
        return Posture.SEATED
    return Posture.STANDING if share > _STANDING_ABOVE else Posture.UNSURE
