"""Where the trunk has gone, from the joints and the IMU. It drifts whenever a foot slips.

The lowest corner of the two soles is taken to be at rest on the floor. Many ticks are done in one
go, for little more than the cost of one.
"""

import numpy as np
from numpy.typing import NDArray

from duckboard.robot import JOINT_NAMES
from duckboard.robot.kinematics import Pose, chain_of, multiply, rotate
from duckboard.robot.links import FEET, FRAMES, LINKS, SOLES, Point, Quat

Floats = NDArray[np.float64]


def _matrix(position: Point, quat: Quat) -> Floats:
    matrix = np.eye(4)
    matrix[:3] = np.transpose([*(rotate(quat, (x, y, z)) for x, y, z in np.eye(3)), position])
    return matrix


def _corners(foot: str) -> Floats:
    """Of its sole, as columns, in the ankle's frame."""
    pose = Pose(FRAMES[foot].position, FRAMES[foot].quat)
    return np.transpose([(*pose.point(corner), 1) for corner in SOLES[foot]])


_LEGS = [chain_of(FRAMES[foot].link) for foot in FEET]
_JOINTS = np.array([[JOINT_NAMES.index(name) for name in leg] for leg in _LEGS])
_FIXED = np.array([[_matrix(LINKS[n].position, LINKS[n].quat) for n in leg] for leg in _LEGS])
# A link's matrix is the sum of these, times 1, the cosine and the sine of its joint's angle.
_STEADY, _BY_COSINE = _FIXED * (0, 0, 1, 1), _FIXED * (1, 1, 0, 0)
_BY_SINE = _FIXED[..., [1, 0, 2, 3]] * (1, -1, 0, 0)
_CORNERS = np.array([_corners(foot) for foot in FEET])
# A rotation matrix is a quadratic form of its quaternion q, which turns v into q v q*.
_UNITS: list[Quat] = [(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)]
_PRODUCT = np.array([[multiply(a, b) for b in _UNITS] for a in _UNITS])
_ROTATION = np.einsum("avm,mbu,b->abuv", _PRODUCT, _PRODUCT, (1, -1, -1, -1))[..., 1:, 1:]
_ROTATION = _ROTATION.reshape(16, 9)


class Odometry:
    def __init__(self) -> None:
        self._position = np.zeros(3)
        self._corners: Floats | None = None

    def follow(self, angles: Floats, quats: Floats) -> Floats:
        """For each row of 15 angles and its quaternion: x, y, and the height above the floor.

        It stays where it was over a row that is not finite, or is all zeros as before any reading.
        """
        usable = np.isfinite(angles.sum(1) + quats.sum(1)) & angles.any(1)
        positions = np.empty((usable.sum() + 1, 3))
        positions[0] = self._position
        if len(positions) > 1:
            corners = _sole_corners(angles[usable], quats[usable])
            last = corners[:1] if self._corners is None else self._corners
            before = np.concatenate([last, corners[:-1]])
            anchors = np.arange(len(corners)), (before + corners)[..., 2].argmin(1)
            positions[1:] = self._position + (before[anchors] - corners[anchors]).cumsum(0)
            positions[1:, 2] = -corners[..., 2].min(1)
            self._position, self._corners = positions[-1], corners[-1:]
        followed: Floats = positions[usable.cumsum()]
        return followed


def _sole_corners(angles: Floats, quats: Floats) -> Floats:
    """For each row, those of both soles from the trunk, along the world's axes."""
    turns = angles[:, _JOINTS, None, None]
    links = _STEADY + np.cos(turns) * _BY_COSINE + np.sin(turns) * _BY_SINE
    corners = _CORNERS
    for link in reversed(range(_JOINTS.shape[1])):
        corners = links[:, :, link] @ corners
    rotations = (quats[:, :, None] * quats[:, None]).reshape(-1, 16) @ _ROTATION
    turned: Floats = rotations.reshape(-1, 1, 3, 3) @ corners[:, :, :3]
    return turned.swapaxes(2, 3).reshape(len(angles), -1, 3)
