"""The poses that the agent ramps to, in rad. They are robotd's."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats

Pose = Floats


def _mirrored(left_leg: tuple[float, ...], head: tuple[float, ...]) -> Pose:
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
