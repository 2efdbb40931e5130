"""`robot.health`, and the one verdict that is read from it."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum

from duckboard.protocol.message import Message
from duckboard.robot import JOINT_COUNT, JOINT_NAMES


class Verdict(StrEnum):
    HEALTHY = "healthy"
    DEGRADED = "degraded"
    """This robot is at fault: a servo, a file, its config."""
    UNHEALTHY = "unhealthy"
    """The software is at fault, so an update should be undone."""


class Reason(Message):
    code: str
    text: str


class LoopHealth(Message):
    target_hz: float
    achieved_hz: float | None
    ticks: int
    missed: int
    last_tick_age_ms: int

    @property
    def periods(self) -> int:
        """The ticks that were due. `ticks` counts only those that ran."""
        return self.ticks + self.missed


class ServoSetting(Message):
    """A register that is not as the robot needs it."""

    servo_id: int
    register: str
    expected: int
    found: int
    consequence: str
    blocks_enable: bool


class ServoIdentity(Message):
    model: int
    firmware: int


class BusHealth(Message):
    consecutive_errors: int
    startup_failures: int
    lost_reads: int
    missing: Sequence[int] = ()
    wrong_settings: Sequence[ServoSetting] = ()
    motion_settings: Sequence[ServoSetting] = ()
    """Wrong modes, limits and profiles. They refuse an enable."""
    protection_settings: Sequence[ServoSetting] = ()
    """Current limits and guard settings that differ."""
    firmware: Sequence[int] = ()
    """Each version that some servo has."""
    servos: Mapping[str, ServoIdentity] | None = None
    """By servo id."""
    read_errors: Mapping[str, int] | None = None
    """Failed reads since the start, by the id of the device at which each went wrong."""


class ImuHealth(Message):
    ready: bool
    stale_blocks: int
    consecutive_stale_blocks: int
    missing: bool = False


class Battery(Message):
    volts: float
    percent: float


class MotorHealth(Message):
    hottest: str
    max_c: float
    mean_c: float
    temps_c: Sequence[float] = ()
    """In the joints' order. robotd and 0.2.0 send none."""
    hardware_errors: Mapping[str, Sequence[str]] | None = None
    """By servo id."""


class Throttle(Message):
    level: int
    max_level: int
    khz: int
    max_khz: int


class Health(Message):
    healthy: bool
    degraded: bool = False
    reason: str | None = None
    reasons: Sequence[Reason] = ()
    """Each part of `reason`, with its code. robotd sends none."""
    warnings: Sequence[Reason] = ()
    """What changes no verdict, such as a hot servo or why the enable was withdrawn."""
    control_loop: LoopHealth | None = None
    bus: BusHealth
    imu: ImuHealth | None = None
    battery: Battery | None = None
    motors: MotorHealth | None = None
    goal_pwm: int | None = None
    cpu_temp_c: float | None = None
    cpu_throttle: Throttle | None = None

    @property
    def verdict(self) -> Verdict:
        if self.healthy:
            return Verdict.HEALTHY
        return Verdict.DEGRADED if self.degraded else Verdict.UNHEALTHY

    @property
    def unhealthy(self) -> bool:
        return self.verdict is Verdict.UNHEALTHY

    @property
    def temps_c(self) -> list[float]:
        """Each joint's, or NaN. Of a daemon that does not list them, only the hottest is known."""
        motors = self.motors
        if motors and len(motors.temps_c) == JOINT_COUNT:
            return list(motors.temps_c)
        hottest = {motors.hottest: motors.max_c} if motors else {}
        return [hottest.get(joint, math.nan) for joint in JOINT_NAMES]

    @property
    def codes(self) -> frozenset[str]:
        return frozenset(reason.code for reason in self.reasons)

    @property
    def summary(self) -> str:
        return f"{self.verdict}: {self.reason}" if self.reason else str(self.verdict)
