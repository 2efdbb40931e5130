"""`robot.state`: one tick. A number that is not finite travels as null, and is read as NaN."""

from collections.abc import Sequence

from duckboard.protocol.geometry import Frames, Odom, Placement
from duckboard.protocol.message import Message


class Movement(Message):
    requested: Sequence[float]
    applied: Sequence[float]
    limited_by: Sequence[str] = ()
    source: str | None = None
    """The name that the last client to move the robot gave in `hello`."""


class Safety(Message):
    fallen: bool
    limp: bool
    gravity: Sequence[float]
    gain: int | None
    picked_up: bool


class LoopRate(Message):
    hz: float
    missed: int


class Imu(Message):
    gyro: Sequence[float]
    quat: Sequence[float]
    """w, x, y, z."""


class State(Message):
    t: float
    t_ns: int
    move: Movement
    head: Sequence[float]
    policy: str
    safety: Safety
    loop: LoopRate
    joints: Sequence[float]
    targets: Sequence[float]
    odom: Odom | None = None
    frames: Frames | None = None
    skeleton: Sequence[Placement] = ()
    imu: Imu | None = None
    velocities: Sequence[float] | None = None
    currents_ma: Sequence[float] | None = None
