"""The kinematics as clients ask for them."""

import math
from collections.abc import Sequence

from duckboard import robot
from duckboard.agent.rpc.routes import method
from duckboard.protocol import params
from duckboard.protocol.geometry import Bone, Frames, Placement, RobotModel
from duckboard.robot.kinematics import Pose, from_angles, link_poses, mounted, rotate
from duckboard.robot.links import FRAMES, LINKS, STANDING_HEIGHT, TRUNK

_ASSET = "alpha"
_NAMES = {TRUNK: "trunk_base"}  # as robotd's model names it
_TO_IMAGE_AXES = (0.5, -0.5, 0.5, -0.5)
_TOF_FOV_DEG, _TOF_ZONES = 45.0, 8
_SCALE = 1e6  # microns; a full float would be three times as long to send


class GeometryMethods:
    @method("robot.model")
    def model(self, _: params.NoParams) -> RobotModel:
        order = list(LINKS)
        zone = math.radians(_TOF_FOV_DEG / _TOF_ZONES)
        centres = [((_TOF_ZONES - 1) / 2 - index) * zone for index in range(_TOF_ZONES)]
        return RobotModel(
            asset=_ASSET,
            trunk_height_m=STANDING_HEIGHT,
            joint_names=robot.JOINT_NAMES,
            head_joints=[robot.JOINT_NAMES[joint] for joint in robot.HEAD_JOINTS],
            tof_beams=[
                rotate(from_angles(pitch=-up, yaw=left), (1, 0, 0))
                for up in centres
                for left in centres
            ],
            tof_fov_deg=_TOF_FOV_DEG,
            frames_at_zero=_frames(link_poses([0.0] * robot.JOINT_COUNT)),
            skeleton=[
                Bone(
                    name=_NAMES.get(name, name),
                    parent=order.index(link.parent) if link.parent else None,
                )
                for name, link in LINKS.items()
            ],
        )


def posed(angles: Sequence[float]) -> tuple[Frames | None, list[Placement]]:
    """The frames and the skeleton, or nothing where an angle is not finite."""
    if not math.isfinite(sum(angles)):
        return None, []
    links = link_poses(angles)
    return _frames(links), [_placement(pose) for pose in links.values()]


def _frames(links: dict[str, Pose]) -> Frames:
    return Frames(
        camera=_placement(mounted(FRAMES["camera"], links).then((0, 0, 0), _TO_IMAGE_AXES)),
        tof=_placement(mounted(FRAMES["tof"], links)),
        head_imu=_placement(mounted(FRAMES["head_imu"], links)),
    )


def _placement(pose: Pose) -> Placement:
    numbers = [round(value * _SCALE) / _SCALE for value in pose.position + pose.quat]
    return Placement(pos=numbers[:3], quat=numbers[3:])
