"""The words of a typed fault. Each raises ValueError for one that does not fit."""

import contextlib

from duckboard import robot


def joint_index(word: str) -> int:
    """A joint's name, or the id that its servo should have."""
    for index, servo_id in enumerate(robot.SERVO_IDS):
        if word in (str(servo_id), robot.JOINT_NAMES[index]):
            return index
    raise ValueError(f"no servo has id {word}: they are 10-14, 20-24 and 30-34")


def servo_id(word: str) -> int:
    return int(robot.SERVO_IDS[joint_index(word)])


def device_id(word: str) -> int:
    return robot.IMU_ID if word in (str(robot.IMU_ID), "imu") else servo_id(word)


def number(word: str, low: float, high: float, unit: str) -> float:
    with contextlib.suppress(ValueError):
        if low <= float(word) <= high:
            return float(word)
    raise ValueError(f"expected {low:g} to {high:g} {unit}")
