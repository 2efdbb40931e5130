"""A run of IMU blocks, as the bus would deliver them."""

import math

from duckboard import robot
from duckboard.bodies.bus.imu import BLOCK, FROZEN_AFTER, GYRO_RAD_S_PER_COUNT, READY_AFTER, Imu

MAX_BYTES = 80 * BLOCK.size
# As half floats: 1, just over 1, -1, the least, infinity and NaN.
WORDS = (b"\x00\x3c", b"\x0a\x3c", b"\x00\xbc", b"\x01\x00", b"\x00\x7c", b"\x00\x7e")
_FASTEST_RAD_S = 32768 * GYRO_RAD_S_PER_COUNT * 1.0001


def seeds() -> list[bytes]:
    turning = b"".join(BLOCK.pack(n, -n, 3, n / 60, -0.5, 0.1) for n in range(30))
    restarted = b"".join(BLOCK.pack(n, 0, 0, 0, 0, 0) for n in range(30))
    return [turning, turning + restarted, BLOCK.pack(1, 2, 3, 0.6, 0.8, 0.01) * 30]


def check(data: bytes) -> None:
    ends = range(BLOCK.size, len(data) + 1, BLOCK.size)
    blocks = [data[end - BLOCK.size : end] for end in ends]
    imu = Imu(robot.BOARDS[len(data) % len(robot.BOARDS)])
    plausible = repeats = 0
    for index, block in enumerate(blocks):
        values = imu.decode(block)
        gyro, gravity, quat = values[:3], values[3:6], values[6:]
        assert len(quat) == 4
        assert all(abs(rate) <= _FASTEST_RAD_S for rate in gyro), gyro
        assert all(abs(part) <= 1 + 1e-9 for part in gravity), gravity
        assert math.isclose(math.hypot(*quat), 1), quat
        plausible += 0 < math.hypot(*BLOCK.unpack(block)[3:]) < 1.02
        assert plausible >= READY_AFTER or not imu.ready, "ready too soon"
        repeats = repeats + 1 if index and block == blocks[index - 1] else 0
        assert imu.frozen == (repeats >= FROZEN_AFTER)
        if repeats >= 2:
            assert math.isclose(math.hypot(*gravity), 1), gravity
