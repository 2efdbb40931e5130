"""The head joints that point the camera at a point in the trunk's frame."""

import math

from duckboard.control.commands import Vector
from duckboard.robot import JOINT_COUNT
from duckboard.robot.kinematics import link_poses, mounted
from duckboard.robot.links import FRAMES, LINKS

# With every joint at zero the neck is upright, and the camera looks straight ahead.
_AT_ZERO = link_poses([0.0] * JOINT_COUNT)
_CAMERA_X, _, _CAMERA_Z = mounted(FRAMES["camera"], _AT_ZERO).position
_NECK_BASE_X, _, _NECK_BASE_Z = _AT_ZERO["neck_pitch"].position
_NECK_LENGTH = _AT_ZERO["head_pitch"].position[2] - _NECK_BASE_Z
_SIGHT_LINE_HEIGHT = _CAMERA_Z - _AT_ZERO["head_pitch"].position[2]
_CAMERA_REACH = _CAMERA_X - _AT_ZERO["head_yaw"].position[0]
_NECK_TRAVEL = LINKS["neck_pitch"].travel
_PITCH_LIMIT = LINKS["head_pitch"].travel[1]
_YAW_LIMIT = LINKS["head_yaw"].travel[1]


def look_at(x: float, y: float, z: float, neck_pitch: float) -> tuple[Vector, bool]:
    """The head command, and whether the point is out of the head's reach."""
    neck = min(max(neck_pitch, _NECK_TRAVEL[0]), _NECK_TRAVEL[1])
    ahead = x - (_NECK_BASE_X - _NECK_LENGTH * math.sin(neck))
    above = z - (_NECK_BASE_Z + _NECK_LENGTH * math.cos(neck))
    # Yaw sweeps the sight line through a plane, and pitch must tilt that plane onto the point.
    distance = math.hypot(ahead, above)
    offset = math.asin(_SIGHT_LINE_HEIGHT / max(distance, _SIGHT_LINE_HEIGHT))
    elevation = math.atan2(above, ahead)
    facing, backwards = offset - elevation, math.pi - offset - elevation
    pitch = min((math.remainder(tilt + neck, math.tau) for tilt in (facing, backwards)), key=abs)
    held_pitch = min(max(pitch, -_PITCH_LIMIT), _PITCH_LIMIT)
    forward = ahead * math.cos(held_pitch - neck) - above * math.sin(held_pitch - neck)
    yaw = math.atan2(y, forward)
    held_yaw = min(max(yaw, -_YAW_LIMIT), _YAW_LIMIT)
    too_close = distance < _SIGHT_LINE_HEIGHT or math.hypot(forward, y) <= _CAMERA_REACH
    return (neck, held_pitch, held_yaw, 0.0), too_close or (held_pitch, held_yaw) != (pitch, yaw)
