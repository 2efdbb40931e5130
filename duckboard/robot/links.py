"""The one table of the robot's links, from which both the kinematics and the twin are built.

The figures are those of `robot_walk.xml` in Pollen Robotics' microduck_rl (7748ba59), the model
that policies are trained on. Its meshes are not used: the soles follow a few of their points, and
the other contact shapes are estimates.
The tables are in mm, g and g cm², as published; what they yield is in m, kg and rad.
"""

import math
from typing import Literal, NamedTuple

from duckboard.robot import JOINT_NAMES, MOUTH_CLOSED_RAD, MOUTH_OPEN_RAD

Point = tuple[float, float, float]
Quat = tuple[float, float, float, float]
"""w, x, y, z."""

TRUNK = "trunk"
IDENTITY: Quat = (1.0, 0.0, 0.0, 0.0)
_R = math.sqrt(0.5)


class Link(NamedTuple):
    """It hangs from its parent and turns about its own z, by the joint of the same name."""

    name: str
    parent: str | None
    position: Point
    quat: Quat
    travel: tuple[float, float]
    mass: float
    centre: Point
    inertia: tuple[float, ...]
    """xx, yy, zz, xy, xz, yz, about the centre."""


class Mount(NamedTuple):
    """A frame that is fixed to a link."""

    link: str
    position: Point
    quat: Quat = IDENTITY


class Shape(NamedTuple):
    """What touches the floor in a fall. `on` names a link, and `size` holds half lengths."""

    on: str
    kind: Literal["box", "ellipsoid", "capsule"]
    centre: Point
    size: Point
    """For a capsule, from its centre to one end."""
    radius: float = 0.0


def _mm(x: float, y: float, z: float) -> Point:
    return x / 1000, y / 1000, z / 1000


_SQUARE = (-1.571, 1.571)
# Parent, position, quaternion and travel. A parent comes before its children.
_JOINTS: dict[str, tuple[str | None, Point, Quat, tuple[float, float]]] = {
    TRUNK: (None, (0, 0, 0), IDENTITY, (0, 0)),
    "left_hip_yaw": (TRUNK, (6, 17.5, -5), (0, -_R, -_R, 0), (-0.436, 0.524)),
    "left_hip_roll": ("left_hip_yaw", (0, 16.5, 12.5), (_R, -_R, 0, 0), (-0.384, 0.384)),
    "left_hip_pitch": ("left_hip_roll", (25, 0, -18.5), (0.5, -0.5, 0.5, -0.5), _SQUARE),
    "left_knee": ("left_hip_pitch", (22, 35.78, -4), (0, _R, _R, 0), _SQUARE),
    "left_ankle": ("left_knee", (0, 42, -26), (0, -1, 0, 0), _SQUARE),
    "neck_pitch": (TRUNK, (26, 14.5, 32.42), (0, 0, _R, -_R), (-1.571, 1.047)),
    "head_pitch": ("neck_pitch", (0, -50, 0), (0, 1, 0, 0), _SQUARE),
    "head_yaw": ("head_pitch", (0, 18.69, -14.5), (0, 0, -_R, -_R), (-2.967, 2.967)),
    "head_roll": ("head_yaw", (-17.9, 0, 14.5), (_R, 0, -_R, 0), (-0.436, 0.436)),
    "right_hip_yaw": (TRUNK, (6, -17.5, -5), (0, -_R, -_R, 0), (-0.524, 0.436)),
    "right_hip_roll": ("right_hip_yaw", (0, 16.5, 12.5), (0, 0, _R, _R), (-0.384, 0.384)),
    "right_hip_pitch": ("right_hip_roll", (25, 0, -18.5), (0.5, -0.5, 0.5, -0.5), _SQUARE),
    "right_knee": ("right_hip_pitch", (-22, 35.78, -4), (0, 1, 0, 0), _SQUARE),
    "right_ankle": ("right_knee", (-42, 0, -26), (0, -_R, -_R, 0), _SQUARE),
}
# Mass, its centre, and inertia.
_MASSES: dict[str, tuple[float, Point, tuple[float, ...]]] = {
    TRUNK: (199.22, (-22.63, -0.03, 2.8), (1239.75, 1459.31, 1153.51, 0.72, -206.92, 1.32)),
    "left_hip_yaw": (23.04, (0, 0.99, 16.89), (41.96, 34.18, 23.27, 0, 0, -0.51)),
    "left_hip_roll": (6.19, (14.82, 0, -8.3), (8.61, 11.58, 6.52, 0, 3.9, 0)),
    "left_hip_pitch": (48.21, (6.77, 22.88, 13.45), (168.75, 103.69, 198.27, -44.19, 2.28, 3.89)),
    "left_knee": (21.58, (0, 31.89, -9.54), (52.51, 21.55, 43.39, 0, 0, 7.65)),
    "left_ankle": (30.02, (-6.16, -13.75, -15.66), (59.15, 111.53, 77.4, -2.05, 0.82, 0.57)),
    "neck_pitch": (36.84, (0, -25, 14.17), (172.93, 31.27, 163.71, 0, 0, 0)),
    "head_pitch": (5.72, (0, 11.66, -14.5), (10.92, 9.67, 5.12, 0, 0, 0)),
    "head_yaw": (48.6, (-0.17, -5.01, 17.81), (69.79, 81.03, 95.79, 3.22, -0.35, 3.43)),
    "head_roll": (188.77, (4.61, 1.2, -32.48), (3208.11, 2541, 1498.82, -6.32, 65.72, 41.85)),
    "right_hip_yaw": (23.04, (0, 0.99, 16.89), (41.96, 34.18, 23.27, 0, 0, -0.51)),
    "right_hip_roll": (6.19, (14.82, 0, -8.3), (8.61, 11.58, 6.52, 0, 3.9, 0)),
    "right_hip_pitch": (48.21, (-6.77, 22.88, 13.45), (168.75, 103.69, 198.27, 44.19, -2.28, 3.89)),
    "right_knee": (21.58, (-31.89, 0, -9.54), (21.55, 52.51, 43.39, 0, -7.65, 0)),
    "right_ankle": (30.03, (6.16, -13.75, -15.66), (59.15, 111.53, 77.4, 2.05, -0.82, 0.57)),
}


def _link(name: str) -> Link:
    parent, position, quat, travel = _JOINTS[name]
    grams, centre, inertia = _MASSES[name]
    kg_m2 = tuple(moment / 1e7 for moment in inertia)
    return Link(name, parent, _mm(*position), quat, travel, grams / 1000, _mm(*centre), kg_m2)


LINKS = {name: _link(name) for name in _JOINTS}
"""The trunk, then a link for each joint that policies drive, in their order. The mouth has none."""

JOINT_RANGES = tuple(
    LINKS[name].travel if name in LINKS else (MOUTH_CLOSED_RAD, MOUTH_OPEN_RAD)
    for name in JOINT_NAMES
)

FRAMES = {
    "imu": Mount(TRUNK, _mm(-21, 0, -14.7)),
    "left_foot": Mount("left_ankle", _mm(0, -23.81, -14.09), (0, 0, -_R, -_R)),
    "right_foot": Mount("right_ankle", _mm(0, -23.81, -14.09), (_R, -_R, 0, 0)),
    "camera": Mount("head_roll", _mm(15.5, -0.09, -73.3), (_R, 0, _R, 0)),
    "tof": Mount("head_roll", _mm(13.5, 22.41, -73.3), (_R, 0, _R, 0)),
    "head_imu": Mount("head_roll", _mm(15.23, 0.11, -51.06)),
}
"""The feet, the camera and the range sensor have x ahead and z up. A foot's is on its sole."""

FEET = ("left_foot", "right_foot")
_PATCH = ((-11.5, 24.5), 13, 0)
_SOLE_SLOPE = 0.0856  # it cancels the hips' roll at home, where the patch then lies level
# The ends of x, half the width, and the height over the patch: a rim rises from it to the outline.
_SOLE_RINGS = (_PATCH, ((-2, 16), 20.5, 3), ((-20, 34), 6.8, 3), ((-20, 34), 20.5, 7))
SOLES: dict[str, tuple[Point, ...]] = {
    foot: tuple(
        _mm(x, y, height + slope * y)
        for ends, half_width, height in _SOLE_RINGS
        for x in ends
        for y in (-half_width, half_width)
    )
    for foot, slope in zip(FEET, (_SOLE_SLOPE, -_SOLE_SLOPE), strict=True)
}
"""The corners of each sole's convex hull, in its foot's frame."""
SHAPES = (
    Shape(TRUNK, "box", _mm(-12, 0, 0), _mm(44, 30, 36)),
    Shape("head_roll", "ellipsoid", _mm(5, 0, -22), _mm(28, 44, 58)),
    Shape("left_hip_pitch", "capsule", _mm(11, 17.89, 12), _mm(11, 17.89, 0), 0.014),
    Shape("right_hip_pitch", "capsule", _mm(-11, 17.89, 12), _mm(-11, 17.89, 0), 0.014),
)
STANDING_HEIGHT = 0.12
"""Of the trunk, where training starts it: the soles are then 3 mm above the floor."""

NOMINAL_GAIN = 200
NOMINAL_VOLTS = 7.4
BACKLASH_DEG = 1.0
"""Each way, in a sound joint."""
