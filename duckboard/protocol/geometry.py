"""The robot's geometry, in `robot.state` and `robot.model`. Lengths are in m."""

from collections.abc import Sequence

from duckboard.protocol.message import Message


class Odom(Message):
    position: Sequence[float]
    """The trunk, along the axes that the IMU started with; z is its height above the floor."""
    yaw: float


class Placement(Message):
    """In the trunk's frame."""

    pos: Sequence[float]
    quat: Sequence[float]
    """w, x, y, z."""


class Frames(Message):
    camera: Placement
    """x right, y down, z ahead."""
    tof: Placement
    """x ahead, y left, z up."""
    head_imu: Placement | None = None


class Bone(Message):
    name: str
    parent: int | None = None


class RobotModel(Message):
    asset: str
    trunk_height_m: float
    joint_names: Sequence[str]
    head_joints: Sequence[str]
    tof_beams: Sequence[Sequence[float]]
    """Unit vectors in the range sensor's frame, by rows from the top left."""
    tof_fov_deg: float
    frames_at_zero: Frames
    skeleton: Sequence[Bone]
    """In the order of the skeleton in `robot.state`."""
