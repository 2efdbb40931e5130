"""The serial port, through rustypot, with each of its failures turned into a BodyFault.

rustypot releases the GIL while it waits, so a thread that probes a silent bus stalls no other.
"""

import contextlib
import re
import time
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeVar

from duckboard import robot
from duckboard.bodies.body import BodyFault
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.holders import is_pseudo_terminal, port_holders
from duckboard.bodies.bus.servo import Servo
from duckboard.errors import InstallationFault

T = TypeVar("T")

TIMEOUT_S = 0.03
# A servo acknowledges a reboot before it has begun.
REBOOT_SETTLE_S = 0.1
REBOOT_TIMEOUT_S = 3
TRIES = 10
CHECK_CABLES = "check the battery, the power switch and the cables of that servo's chain"
_SERVOS = list(robot.SERVO_IDS)
# rustypot tells its errors apart only in words. Any other is the port's own.
_TIMED_OUT = re.compile("timed out|Timeout error")
_BAD_REPLY = re.compile(f"{_TIMED_OUT.pattern}|Checksum error|Parsing error|Incorrect id")


class PortFault(BodyFault):
    """The port itself cannot be used."""

    code = "port"


class PortBusy(PortFault):
    code = "port_busy"


class ReplyFault(BodyFault):
    """The port works, but a reply was absent or wrong."""

    code = "reply"
    device_id: int | None = None
    """The device at which the reply went wrong, where that is known."""

    @property
    def silent(self) -> bool:
        return bool(_TIMED_OUT.search(self.found))


def insist(exchange: Callable[[], T], silences: int = TRIES) -> T:
    """Asks again after a bad reply, since a healthy bus loses several a minute.

    Each silence costs a timeout, so a search for what may be absent allows few of them.
    """
    for _ in range(TRIES - 1):
        try:
            return exchange()
        except ReplyFault as fault:
            silences -= fault.silent
            if not silences:
                raise
    return exchange()


def import_rustypot() -> ModuleType:
    try:
        import rustypot
    except ImportError as error:
        raise InstallationFault(
            "the servo bus needs rustypot, from the extra `bus`",
            expected="rustypot 1.16 or later",
            found=str(error),
            fix="use a bundle, or `pip install 'duckboard[bus]'`; `--body fake` needs neither",
        ) from error
    return rustypot


class BusPort:
    """A port that is held exclusively from `open` until it is closed or fails."""

    def __init__(self, port: str, *, fast_sync_read: bool = False, timeout_s: float = TIMEOUT_S):
        self.port = port
        self.fast_sync_read = fast_sync_read
        self._timeout_s = timeout_s
        self._rustypot = import_rustypot()
        self.pseudo_terminal = is_pseudo_terminal(port)
        self._controller: Any = None
        self._fences = 0
        self._in_step = True

    def open(self) -> None:
        self.close()
        self.require_no_rival()
        try:
            controller = self._rustypot.Xl330PyController(self.port, xl330.BAUD, self._timeout_s)
        except (OSError, ValueError) as error:
            if re.search("exclusive|busy", str(error)):
                raise self._busy("another program") from None
            raise PortFault(
                f"cannot open the servo port {self.port}: {error}",
                expected="a serial port that this user may open",
                found=str(error),
                fix="check `port` under [bus], the UART's overlay and your rights (sudo); "
                "without a robot, run the agent with `--body fake`",
            ) from None
        controller.set_fast_sync_read(self.fast_sync_read)
        self._controller = controller
        self.pseudo_terminal = is_pseudo_terminal(self.port)

    def require_no_rival(self) -> None:
        if holders := port_holders(self.port):
            raise self._busy(", ".join(map(str, holders)))

    def close(self) -> None:
        # Dropping it closes the port. Its own `close` panics again after a panic.
        self._controller = None

    def set_baud(self, baud: int) -> bool:
        """False if the UART cannot run at that rate."""
        try:
            self._call(None, "set_baudrate", baud)
        except OSError:
            return False
        return True

    def use_fast_sync_read(self, fast: bool) -> None:
        self._call(None, "set_fast_sync_read", fast)

    def scan(self) -> dict[int, int]:
        """The model number of each id that answers a broadcast ping."""
        return dict(self._call(None, "broadcast_scan"))

    def ping(self, device_id: int) -> bool:
        """False for a garbled answer too."""
        try:
            return bool(self._call(device_id, "ping", device_id))
        except ReplyFault:
            return False

    def reboot(self, servo_id: int) -> None:
        with contextlib.suppress(ReplyFault):  # whether it comes back decides
            self._call(servo_id, "reboot", servo_id)

    def read(self, servo_id: int, address: int, size: int) -> bytes:
        data = bytes(self._call(servo_id, "read_raw_data", servo_id, address, size))
        if len(data) != size:
            raise self._reply_fault(servo_id, f"{len(data)} bytes instead of {size}")
        return data

    def read_surely(self, servo_id: int, address: int, size: int, silences: int = TRIES) -> bytes:
        return insist(lambda: self.read(servo_id, address, size), silences)

    def write(self, servo_id: int, address: int, data: bytes) -> None:
        self._call(servo_id, "write_raw_data", servo_id, address, list(data))

    def sync_read(self, ids: list[int], address: int, size: int) -> bytes:
        """The blocks of `ids`, end to end. Never the answer to an earlier request."""
        if not self._in_step:
            self._fence(ids)
        data = b"".join(map(bytes, self._call(None, "sync_read_raw_data", ids, address, size)))
        if len(data) != size * len(ids):
            raise self._reply_fault(None, f"{len(data)} bytes instead of {size * len(ids)}")
        return data

    def write_all(self, address: int, data: bytes) -> None:
        """One packet to every servo, so that a silent one keeps it from no other."""
        self.write_each(_SERVOS, address, data)

    def write_each(self, ids: list[int], address: int, data: bytes) -> None:
        """One packet, which no servo answers."""
        self._call(None, "sync_write_raw_data", ids, address, [list(data)] * len(ids))

    def write_goals(self, angles: Sequence[float]) -> None:
        self._call(None, "sync_write_goal_position", _SERVOS, angles)

    def _fence(self, ids: list[int]) -> None:
        # Replies carry no sequence number, so a late one would pass for the next. They do come in
        # order: once a read of a size not asked lately is answered, nothing older is on its way.
        # It goes to a device that the next read needs anyway, so an absent one holds up no other.
        self._fences += 1
        if servo_id := next((each for each in ids if each != robot.IMU_ID), None):
            self.read(servo_id, 0, 8 + self._fences % 4)
        elif not self.ping(robot.IMU_ID):  # it is not known to answer a plain read
            raise self._reply_fault(robot.IMU_ID, "a ping timed out")
        self._in_step = True

    def _call(self, device_id: int | None, method: str, *args: object) -> Any:
        if self._controller is None:
            raise self._lost("it is not open")
        try:
            return getattr(self._controller, method)(*args)
        except RuntimeError as error:
            cause = str(error)
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # pyo3 exports no such class
                raise
            cause = f"rustypot panicked: {error}"
        if _BAD_REPLY.search(cause):
            raise self._reply_fault(device_id, cause)
        self.close()
        raise self._lost(cause)

    def _reply_fault(self, device_id: int | None, cause: str) -> ReplyFault:
        self._in_step = False
        if named := re.match(r"motor (\d+): ", cause):
            device_id = int(named[1])
        device = "the servo bus" if device_id is None else robot.device_name(device_id)
        limit = f"{self._timeout_s * 1000:.0f} ms"
        if _TIMED_OUT.search(cause):
            message = f"no complete reply from {device} within {limit}"
        elif "Checksum" in cause:
            message = f"a bad checksum in the reply from {device}"
        else:
            message = "a late or garbled reply on the servo bus"
        fault = ReplyFault(
            message, expected=f"a valid reply within {limit}", found=cause, fix=CHECK_CABLES
        )
        fault.device_id = device_id
        return fault

    def _lost(self, cause: str) -> PortFault:
        return PortFault(
            f"lost the servo port {self.port}: {cause}",
            expected="an open serial port",
            found=cause,
            fix="check the adapter and its cable; the agent reopens the port when it returns",
        )

    def _busy(self, holder: str) -> PortBusy:
        return PortBusy(
            f"the servo port {self.port} is held by {holder}",
            expected="a port that nothing else has open",
            found=f"{holder} has it open",
            fix="stop that program, for a daemon with `sudo systemctl stop duckboard robotd`; "
            "stopping one leaves torque as it is",
        )


def read_servo(wire: BusPort, servo_id: int, baud: int = xl330.BAUD, silences: int = 2) -> Servo:
    return Servo(servo_id, baud, wire.read_surely(servo_id, 0, Servo.TABLE_SIZE, silences))


def reboot_servos(wire: BusPort, servo_ids: Sequence[int]) -> None:
    """Returns once they all answer again. A silent one keeps no other from its reboot."""
    for servo_id in servo_ids:
        wire.reboot(servo_id)
    time.sleep(REBOOT_SETTLE_S)
    deadline = time.monotonic() + REBOOT_TIMEOUT_S
    while servo_ids := [servo_id for servo_id in servo_ids if not wire.ping(servo_id)]:
        if time.monotonic() > deadline:
            raise BodyFault(
                f"{', '.join(map(robot.device_name, servo_ids))} did not come back from its reboot",
                expected=f"an answer within {REBOOT_TIMEOUT_S} s",
                found="none",
                fix=f"{CHECK_CABLES}, then run the command again",
                missing=tuple(servo_ids),
            )
