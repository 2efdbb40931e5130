"""The Microduck as data: joints, servo ids, home pose and the observation's layout."""

import math

JOINT_NAMES = (
    *("left_hip_yaw", "left_hip_roll", "left_hip_pitch", "left_knee", "left_ankle"),
    *("neck_pitch", "head_pitch", "head_yaw", "head_roll", "mouth"),
    *("right_hip_yaw", "right_hip_roll", "right_hip_pitch", "right_knee", "right_ankle"),
)
SERVO_IDS = (*range(20, 25), *range(30, 35), *range(10, 15))
IMU_ID = 200
HOME_POSE = (
    *(0.0, -0.0873, -0.4579, -0.0049, 0.4530),
    *(0.3491, 0.3491, 0.0, 0.0, 0.0),
    *(0.0, 0.0873, 0.4579, 0.0049, -0.4530),
)
JOINT_COUNT = len(JOINT_NAMES)
JOINT_LIMIT_RAD = math.pi

HEAD_JOINTS = (5, 6, 7, 8)
MOUTH = 9
MOUTH_CLOSED_RAD = math.radians(-5)
MOUTH_OPEN_RAD = math.radians(30)
# Policies neither see nor drive the mouth.
POLICY_JOINTS = tuple(joint for joint in range(JOINT_COUNT) if joint != MOUTH)

OBSERVATION_WIDTH = 61
ACTION_WIDTH = len(POLICY_JOINTS)
OBSERVATION_BLOCKS = {
    "gyro": slice(0, 3),
    "gravity": slice(3, 6),
    "joint positions": slice(6, 20),
    "joint velocities": slice(20, 34),
    "previous action": slice(34, 48),
    "twist command": slice(48, 51),
    "head command": slice(51, 55),
    "body command": slice(55, 61),
}
UPRIGHT_GRAVITY = (0.0, 0.0, -1.0)

CONTROL_HZ = 50
TRAINED_TWIST = (0.4, 0.3, 1.0)
"""The most that training asks for: vx and vy in m/s, and vyaw in rad/s."""
BATTERY_EMPTY_VOLTS = 6.6
BATTERY_FULL_VOLTS = 8.2
# Listed beside a servo's hardware errors, though it has latched none: it restarted.
LOST_TORQUE = "lost torque"
BOARDS = ("zero3", "beta", "face-board-v1")


def joint_name(servo_id: int) -> str:
    return JOINT_NAMES[SERVO_IDS.index(servo_id)]


def device_name(device_id: int) -> str:
    """Name a bus device as a technician looks for it, as in `servo 23 (left_knee)`."""
    if device_id == IMU_ID:
        return f"the IMU (id {IMU_ID})"
    if device_id in SERVO_IDS:
        return f"servo {device_id} ({joint_name(device_id)})"
    return f"servo {device_id}"
