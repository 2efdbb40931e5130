"""Where each link and frame is, in the trunk's frame, for the 15 joint angles.

Plain floats throughout: for one pose they are several times quicker than NumPy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from duckboard.robot import JOINT_NAMES
from duckboard.robot.links import FRAMES, IDENTITY, LINKS, TRUNK, Mount, Point, Quat


class Pose(NamedTuple):
    position: Point = (0.0, 0.0, 0.0)
    quat: Quat = IDENTITY

    def point(self, local: Point) -> Point:
        """Where a point of this frame lies in the frame that holds it."""
        (x, y, z), (dx, dy, dz) = self.position, rotate(self.quat, local)
        return x + dx, y + dy, z + dz

    def then(self, position: Point, quat: Quat) -> "Pose":
        return Pose(self.point(position), multiply(self.quat, quat))


def multiply(first: Quat, second: Quat) -> Quat:
    (a, b, c, d), (w, x, y, z) = first, second
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def rotate(quat: Quat, vector: Point) -> Point:
    (w, a, b, c), (x, y, z) = quat, vector
    i, j, k = 2 * (b * z - c * y), 2 * (c * x - a * z), 2 * (a * y - b * x)
    return x + w * i + b * k - c * j, y + w * j + c * i - a * k, z + w * k + a * j - b * i


def from_angles(roll: float = 0.0, pitch: float = 0.0, yaw: float = 0.0) -> Quat:
    about_x = (math.cos(roll / 2), math.sin(roll / 2), 0.0, 0.0)
    about_y = (math.cos(pitch / 2), 0.0, math.sin(pitch / 2), 0.0)
    about_z = (math.cos(yaw / 2), 0.0, 0.0, math.sin(yaw / 2))
    return multiply(multiply(about_z, about_y), about_x)


def yaw_of(quat: Sequence[float]) -> float:
    w, x, y, z = quat
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def chain_of(name: str) -> tuple[str, ...]:
    """The links from the trunk out to this one, without the trunk."""
    parent = LINKS[name].parent
    return (*chain_of(parent), name) if parent else ()


_JOINT = {name: index for index, name in enumerate(JOINT_NAMES)}
_CHAINS = {frame: chain_of(mount.link) for frame, mount in FRAMES.items()}
_ORIGIN = Pose()


def _child(parent: Pose, name: str, angles: Sequence[float]) -> Pose:
    link, half = LINKS[name], angles[_JOINT[name]] / 2
    (w, x, y, z), cos, sin = link.quat, math.cos(half), math.sin(half)
    turned = (w * cos - z * sin, x * cos + y * sin, y * cos - x * sin, z * cos + w * sin)
    return parent.then(link.position, turned)


def link_poses(angles: Sequence[float], trunk: Pose = _ORIGIN) -> dict[str, Pose]:
    """Every link, in the order of `LINKS`. Given the trunk's pose, they are in its world."""
    poses = {TRUNK: trunk}
    for name, link in LINKS.items():
        if link.parent:
            poses[name] = _child(poses[link.parent], name, angles)
    return poses


def mounted(mount: Mount, links: dict[str, Pose]) -> Pose:
    """One of `FRAMES`, where the links' poses are already known."""
    return links[mount.link].then(mount.position, mount.quat)


def frame_pose(frame: str, angles: Sequence[float]) -> Pose:
    """One of `FRAMES`, at the cost of its own chain alone."""
    pose, mount = _ORIGIN, FRAMES[frame]
    for name in _CHAINS[frame]:
        pose = _child(pose, name, angles)
    return pose.then(mount.position, mount.quat)


def feet(angles: Sequence[float]) -> tuple[Point, Point]:
    """The left and the right sole."""
    return frame_pose("left_foot", angles).position, frame_pose("right_foot", angles).position
