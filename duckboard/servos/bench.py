"""The robot on the bench and the person beside it: reading, waiting, asking and cutting torque."""

import contextlib
import math
import struct
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct, field

from duckboard import robot
from duckboard.bodies.body import BodyFault, Floats
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.calibration import Calibration
from duckboard.bodies.bus.port import TRIES, BusPort, PortFault, ReplyFault, insist
from duckboard.config.settings import SelftestSettings, Settings
from duckboard.errors import RobotFault
from duckboard.servos.findings import ServoFinding, finding

PERIOD_S = 0.02
STILL_RAD = 0.012
# A limp joint creeps on for a long time, and this slowly it disturbs no test.
SETTLED_RAD = 0.03
_STILL_FOR_S = 0.4
_MOST_WAIT_S = 6.0
_PRESENT = struct.Struct("<hh4xi8xH")  # PWM, current, position, voltage


class Stopped(RobotFault):
    """A signal came, or the person said no."""

    code = "stopped"

    def __init__(self, why: str) -> None:
        super().__init__(
            f"stopped: {why}", expected="a run to its end", found=why, fix="run it again"
        )


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Technician(Protocol):
    def tell(self, text: str) -> None: ...

    def answer(self) -> str | None:
        """A line that was typed, or None while there is none. Raises EOFError if none can come."""

    def stop_reason(self) -> str | None:
        """Why the work must end now, if it must."""


class Reading(NamedTuple):
    at: float
    angle: float
    current_ma: float
    """The supply's, which is the motor's times the duty, and what the servo draws at rest."""
    volts: float
    duty: float


class Bench(Struct):
    """Angles are the calibrated ones, as the agent sees them."""

    wire: BusPort
    settings: Settings
    technician: Technician
    clock: Clock = time
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def limits(self) -> SelftestSettings:
        return self.settings.duckboard.selftest

    def pause(self, seconds: float = PERIOD_S) -> None:
        self.clock.sleep(seconds)
        self.check_stop()

    def check_stop(self) -> None:
        if why := self.technician.stop_reason():
            raise Stopped(why)

    def ask(self, question: str, meanwhile: Callable[[], object] = lambda: None) -> str:
        self.technician.tell(question)
        while (answer := self.technician.answer()) is None:
            self.pause()
            meanwhile()
        return answer.strip().lower()

    def confirm(self, question: str) -> bool:
        return self.ask(f"{question} [y/N]") in ("y", "yes")

    def require_consent(self, question: str) -> None:
        with contextlib.suppress(EOFError):
            if self.confirm(question):
                self.wire.require_no_rival()  # a daemon may have started while we waited
                return
        raise Stopped("the answer was not yes")

    def read(self, servo_id: int) -> Reading:
        data = self.wire.read_surely(servo_id, xl330.PRESENT_PWM, _PRESENT.size)
        pwm, current, count, voltage = _PRESENT.unpack(data)
        angle = count * xl330.RAD_PER_COUNT - self._zero(servo_id)
        volts, duty = voltage * xl330.VOLTS_PER_COUNT, pwm / xl330.FULL_PWM
        return Reading(self.clock.monotonic(), angle, abs(current), volts, duty)

    def angles(self, servo_ids: list[int]) -> Floats:
        if not servo_ids:
            return np.zeros(0)
        data = insist(lambda: self.wire.sync_read(servo_ids, xl330.PRESENT_POSITION, 4))
        zeros = np.array([self._zero(servo_id) for servo_id in servo_ids])
        return np.asarray(np.frombuffer(data, "<i4") * xl330.RAD_PER_COUNT - zeros)

    def goal_bytes(self, servo_id: int, angle: float) -> bytes:
        count = round((angle + self._zero(servo_id)) / xl330.RAD_PER_COUNT)
        return min(max(count, 0), 4095).to_bytes(4, "little")

    def store(self, servo_id: int, address: int, data: bytes) -> None:
        """Write, and read it back."""
        for _ in range(TRIES):
            self.wire.write_each([servo_id], address, data)
            with contextlib.suppress(ReplyFault):
                if self.wire.read(servo_id, address, len(data)) == data:
                    return
        raise BodyFault(
            f"{robot.device_name(servo_id)} did not take a write to register {address}",
            expected="the value read back",
            found=f"another value, or no reply, {TRIES} times",
            fix="check its cable; if it has latched an error, run `duckboard servo reboot`",
        )

    def light(self, servo_ids: list[int], on: bool) -> None:
        self.wire.write_each(servo_ids, xl330.LED, bytes([on]))

    def when_still(self, measure: Callable[[], Floats], within: float = STILL_RAD) -> Floats | None:
        """The mean of `measure` once it keeps still, or None if it never does."""
        samples: list[Floats] = []
        count, deadline = round(_STILL_FOR_S / PERIOD_S), self.clock.monotonic() + _MOST_WAIT_S
        while len(samples) < count or self.clock.monotonic() < deadline:
            self.pause()
            samples = [*samples[1 - count :], measure()]
            if len(samples) == count and np.ptp(samples, axis=0).max(initial=0) <= within:
                return np.asarray(np.mean(samples, axis=0))
        return None

    def cut_torque(self) -> list[int]:
        """Returns the servos that did not confirm it. No signal and no silent servo stops this."""
        unsure = list(robot.SERVO_IDS)
        with contextlib.suppress(PortFault):
            try:
                self._cut_torque(unsure)
            except PortFault:  # a port that failed is closed, but it may be back already
                self.wire.open()
                self._cut_torque(unsure)
        return unsure

    def _cut_torque(self, unsure: list[int]) -> None:
        """Takes each servo that confirms it off the list."""
        for _ in range(TRIES):
            self.wire.write_all(xl330.TORQUE_ENABLE, b"\0\0")  # the LED is the next register
        for attempt in range(TRIES):
            # Asking a dead bus again would only keep the person from the power switch.
            if attempt == 2 and len(unsure) == robot.JOINT_COUNT:
                break
            for servo_id in list(unsure):
                self.wire.write_each([servo_id], xl330.TORQUE_ENABLE, b"\0\0")
                with contextlib.suppress(ReplyFault):
                    if self.wire.read(servo_id, xl330.TORQUE_ENABLE, 1) == b"\0":
                        unsure.remove(servo_id)

    def _zero(self, servo_id: int) -> float:
        return math.pi + self.calibration.offsets_rad[robot.joint_name(servo_id)]


def maybe_powered(servo_ids: Sequence[int]) -> list[ServoFinding]:
    if not servo_ids:
        return []
    names = ", ".join(map(robot.device_name, servo_ids))
    return [
        finding(
            "torque_unknown",
            servo_ids[0] if len(servo_ids) == 1 else None,
            f"{names if len(servo_ids) == 1 else 'some servos'} may still have torque",
            f"torque off was not confirmed by {names}",
            "cut the power now",
        )
    ]
