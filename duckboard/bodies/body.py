"""What the agent asks of a body."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from duckboard import robot
from duckboard.errors import Notice, RobotFault

Floats = NDArray[np.float64]


class BodyFault(RobotFault):
    """The body did not answer, or answered wrongly. `missing` has the ids known to be silent."""

    code = "body"

    def __init__(
        self,
        message: str,
        *,
        expected: str,
        found: str,
        fix: str,
        path: Path | None = None,
        missing: tuple[int, ...] = (),
    ) -> None:
        super().__init__(message, expected=expected, found=found, fix=fix, path=path)
        self.missing = missing


class Sample:
    """One reading, in rad, rad/s and mA, in the trunk's frame. The parts are views of `values`."""

    SIZE = 3 * robot.JOINT_COUNT + 10

    def __init__(self, values: Floats | None = None) -> None:
        self.values = np.zeros(self.SIZE) if values is None else values
        joints, imu = np.split(self.values, [3 * robot.JOINT_COUNT])
        self.positions, self.velocities, self.currents_ma = np.split(joints, 3)
        self.gyro, self.gravity, self.quat = np.split(imu, [3, 6])
        self.gravity[:] = robot.UPRIGHT_GRAVITY
        self.quat[:] = 1, 0, 0, 0
        self.has_currents = False
        self.imu_ready = False
        self.imu_frozen = False
        self.stale_blocks = 0
        self.consecutive_stale_blocks = 0


class Vitals(Struct, frozen=True):
    """The slow poll. `hardware_errors` names what each troubled servo has latched, by id."""

    volts: float | None
    temps_c: tuple[float, ...]
    hardware_errors: dict[int, tuple[str, ...]] = field(default_factory=dict)


class WrongSetting(Struct, frozen=True):
    """An EEPROM register that is not as the robot needs it."""

    servo_id: int
    register: str
    expected: int
    found: int
    consequence: str
    blocks_enable: bool

    def __str__(self) -> str:
        return (
            f"{robot.device_name(self.servo_id)}: {self.register} is {self.found}, "
            f"expected {self.expected} ({self.consequence})"
        )


class Identity(Struct, frozen=True):
    model: int
    firmware: int


class BusStatus(Struct):
    """What the servo bus has shown of itself. Any thread may read it: values are replaced whole."""

    servos: dict[int, Identity] = field(default_factory=dict)
    """Each servo that has ever answered, by id."""
    motion_settings: tuple[WrongSetting, ...] = ()
    """Wrong modes, limits and profiles. They refuse an enable."""
    protection_settings: tuple[WrongSetting, ...] = ()
    """Current limits and guard settings that differ."""
    read_errors: Counter[int] = field(default_factory=Counter)
    """The ticks' failed reads, by the device at which each went wrong."""
    goal_pwm: int | None = None
    """The limit on PWM, while there is one."""
    warning: Notice | None = None


class Body(Protocol):
    """Used by one thread at a time. Every method but `close` may raise BodyFault, and only that."""

    kind: str
    """The word for it in `--body`."""
    real: bool
    """Whether it has servos that can hurt the robot or a hand."""

    @property
    def bus_status(self) -> BusStatus | None:
        """None where there is no servo bus."""

    @property
    def pseudo_terminal(self) -> bool:
        """Whether its port is a pseudo-terminal, so that this machine is no robot."""

    def connect(self) -> tuple[WrongSetting, ...]:
        """Make one attempt to open, or reopen, the link and hear from every device.

        Called off the tick, at startup and after failed reads. It moves nothing.
        """

    def read(self, sample: Sample) -> None:
        """Fill in all of `sample`, or leave it as it was and raise."""

    def read_vitals(self) -> Vitals: ...

    def write(self, targets: Floats) -> None: ...

    def set_gain(self, gain: int) -> None: ...

    def set_torque(self, on: bool) -> None: ...

    def reboot(self, servo_ids: Sequence[int]) -> None:
        """Restart those servos, which clears their errors, and give them their settings again.

        Called off the tick, with torque off. It returns when they answer, and leaves them limp.
        """

    def close(self) -> None:
        """Let go of the link, leaving torque as it is."""


@runtime_checkable
class Held(Protocol):
    """A body that a simulated hand holds upright until a policy first drives."""

    def let_go(self) -> None: ...


@runtime_checkable
class Liftable(Held, Protocol):
    """A body that the hand can also stand up again."""

    @property
    def fallen(self) -> bool:
        """Any thread may ask."""

    def stand_up(self) -> None:
        """Upright where it lies, and held until `let_go`."""
