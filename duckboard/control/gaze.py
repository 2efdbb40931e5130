"""The head joints that point the camera at a point in the trunk's frame."""

import math

from duckboard.control.commands import Vector

# Lengths and travel are those of Pollen Robotics' model of the robot, in m and rad.
_NECK_BASE_X, _NECK_BASE_Z = 0.026, 0.0324
_NECK_LENGTH = 0.05
_SIGHT_LINE_HEIGHT = 0.045  # above the head's pitch axis
_CAMERA_REACH = 0.0556  # ahead of its yaw axis
_NECK_TRAVEL = (-math.pi / 2, math.pi / 3)
_PITCH_LIMIT = math.pi / 2
_YAW_LIMIT = math.radians(170)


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
