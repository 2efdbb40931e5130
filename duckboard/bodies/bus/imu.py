"""The IMU board's 12-byte block, turned into the trunk's gyro, gravity and orientation.

Plain floats, since numpy costs more than it saves on three numbers.
"""

import math
import struct

from duckboard import robot
from duckboard.robot.kinematics import from_angles, multiply, rotate
from duckboard.robot.links import IDENTITY, Quat

BLOCK = struct.Struct("<3h3e")
GYRO_RAD_S_PER_COUNT = math.radians(0.0175)
# Half floats round a unit quaternion's squares to a little over 1.
MAX_SQUARES = 1.02
READY_AFTER = 25
FROZEN_AFTER = 25

_MOUNTS = {
    "zero3": from_angles(pitch=math.pi / 2),
    "beta": IDENTITY,
    "face-board-v1": IDENTITY,
}


class Imu:
    def __init__(self, board: str, roll_deg: float = 0.0, pitch_deg: float = 0.0) -> None:
        """The angles are what this board reads on a level trunk, and are taken off."""
        tilt = from_angles(math.radians(roll_deg), math.radians(pitch_deg))
        w, x, y, z = mount = multiply(tilt, _MOUNTS[board])
        self._unmount = w, -x, -y, -z
        count = GYRO_RAD_S_PER_COUNT
        axes = (count, 0.0, 0.0), (0.0, count, 0.0), (0.0, 0.0, count)
        self._gyro_axes = tuple(part for axis in axes for part in rotate(mount, axis))
        self._block = b""
        self._quat: Quat = IDENTITY
        self._older = self._old = (0.0, 0.0, 0.0, *robot.UPRIGHT_GRAVITY)
        self._valid = 0
        self._invalid_run = 0
        self.stale_blocks = 0
        self.consecutive_stale_blocks = 0

    @property
    def ready(self) -> bool:
        return self._valid >= READY_AFTER

    @property
    def frozen(self) -> bool:
        return self.consecutive_stale_blocks >= FROZEN_AFTER

    def distrust(self) -> None:
        """The board may have restarted, so it must prove its orientation again."""
        self._valid = 0

    def decode(self, block: bytes) -> list[float]:
        """Gyro, gravity and quaternion, end to end."""
        if block == self._block:
            self.stale_blocks += 1
            self.consecutive_stale_blocks += 1
        else:
            self.consecutive_stale_blocks = 0
            self._block = block
        rate_x, rate_y, rate_z, x, y, z = BLOCK.unpack(block)
        self._orient(x, y, z)
        w, x, y, z = self._quat
        xx, xy, xz, yx, yy, yz, zx, zy, zz = self._gyro_axes
        new = (
            xx * rate_x + yx * rate_y + zx * rate_z,
            xy * rate_x + yy * rate_y + zy * rate_z,
            xz * rate_x + yz * rate_y + zz * rate_z,
            2 * (w * y - x * z),
            -2 * (w * x + y * z),
            2 * (x * x + y * y) - 1,
        )
        medians = list(map(_median, self._older, self._old, new))
        self._older, self._old = self._old, new
        medians += self._quat
        return medians

    def _orient(self, x: float, y: float, z: float) -> None:
        squares = x * x + y * y + z * z
        if not 0 < squares <= MAX_SQUARES:  # also true of NaN
            self._invalid_run += 1
            # A live gyro keeps the block fresh, so this would not show as frozen.
            if self._invalid_run >= FROZEN_AFTER:
                self.distrust()
            return
        self._valid += 1
        self._invalid_run = 0
        if squares > 1:
            norm = math.sqrt(squares)
            w, x, y, z = 0.0, x / norm, y / norm, z / norm
        else:
            w = math.sqrt(1 - squares)
        self._quat = multiply((w, x, y, z), self._unmount)


def _median(a: float, b: float, c: float) -> float:
    if a > b:
        a, b = b, a
    return a if c < a else b if c > b else c
