"""The pseudo-terminal, the thread that serves it, and the faults that can be injected."""

import contextlib
import fcntl
import math
import os
import select
import struct
import threading
import time
import tty
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Self

from duckboard.bodies.body import Body, BodyFault
from duckboard.bodies.fake import FakeBody
from tools.emulated_bus import packets
from tools.emulated_bus.devices import OVERLOAD_ERROR
from tools.emulated_bus.duck import Duck
from tools.emulated_bus.mechanics import BodyMechanics, Mechanics
from tools.emulated_bus.responder import Responder, Spoil, SpoiledReads

# Python's termios cannot tell a custom speed, which is how rustypot sets every speed.
_TCGETS2 = 0x802C542A
_TERMIOS2 = struct.Struct("40xI")
_BITS_PER_BYTE = 10


class EmulatedBus:
    """Serves `link`, a symlink that outlives each pseudo-terminal as a udev name does.

    The servos move and sense `mechanics`, or else `body`. If that fails, the bus falls silent.
    With `wire_time`, a reply comes no sooner than it could at the port's baud rate. With `idle_s`,
    the mechanics are looked at that often while nobody asks.
    """

    def __init__(
        self,
        link: Path,
        body: Body | None = None,
        board: str = "zero3",
        *,
        mechanics: Mechanics | None = None,
        wire_time: bool = False,
        idle_s: float | None = None,
    ) -> None:
        self.link = link
        self.body = body or FakeBody()
        self.duck = Duck(mechanics or BodyMechanics(self.body), board)
        self._wire_time, self._idle_s = wire_time, idle_s
        self._wire_free_at = 0.0
        self.responder = Responder(self.duck)
        self._failure: Future[BodyFault] = Future()
        self._lock = threading.RLock()
        self._received = bytearray()
        self._master: int | None = None
        self._port = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self.restore_port()
        return self

    def __exit__(self, *_: object) -> None:
        self.remove_port()
        self.duck.mechanics.close()

    @contextlib.contextmanager
    def settled(self) -> Iterator[Duck]:
        """The duck, once it has acted on all that was sent, and until it hears more."""
        with self._lock:
            self._pump()
            yield self.duck
            self.duck.move()

    def wait_for_failure(self) -> BodyFault:
        return self._failure.result()

    def unplug(self, device_id: int) -> None:
        with self.settled() as duck:
            duck.devices[device_id].plugged = False

    def plug(self, device_id: int) -> None:
        """It has had no power, so it comes back with torque off and the factory's gain."""
        with self.settled() as duck:
            device = duck.devices[device_id]
            if not device.plugged:
                device.restart()
            device.plugged = True

    def spoil_reads(self, how: Spoil, device_id: int, times: float = math.inf) -> None:
        with self.settled():
            self.responder.spoiled = SpoiledReads(how, device_id, times)

    def mend_reads(self) -> None:
        with self.settled():
            self.responder.spoiled = None

    def freeze_imu(self, frozen: bool = True) -> None:
        with self.settled() as duck:
            duck.imu.frozen = frozen

    def set_register(self, servo_id: int, name: str, value: int) -> None:
        with self.settled() as duck:
            duck.servos[servo_id][name] = value

    def set_battery(self, volts: float) -> None:
        with self.settled() as duck:
            duck.set_battery(volts)

    def overload(self, servo_id: int) -> None:
        with self.settled() as duck:
            duck.servos[servo_id].latch(OVERLOAD_ERROR)

    def fit_new_servo(self, servo_id: int) -> None:
        with self.settled() as duck:
            duck.fit_new_servo(servo_id)

    def remove_port(self) -> None:
        self._port.close()

    def restore_port(self) -> None:
        if self._master is not None:
            return
        # The slave stays open too, or the master would hang up between two clients.
        master, slave = os.openpty()
        stop, stopper = os.pipe()
        with contextlib.ExitStack() as port:
            for descriptor in (master, slave, stop, stopper):
                port.callback(os.close, descriptor)
            tty.setraw(slave)
            os.set_blocking(master, False)
            if self.link.is_symlink():
                self.link.unlink()
            self.link.symlink_to(os.ttyname(slave))
            port.callback(self.link.unlink, missing_ok=True)
            self._master = master
            port.callback(self._hang_up)
            thread = threading.Thread(target=self._serve, args=(master, stop), daemon=True)
            thread.start()
            port.callback(thread.join)
            port.callback(os.write, stopper, b".")
            self._port = port.pop_all()

    def _hang_up(self) -> None:
        with self.settled():
            self._master = None
            self._received.clear()

    def _serve(self, master: int, stop: int) -> None:
        while stop not in (ready := select.select([master, stop], [], [], self._idle_s)[0]):
            with self._lock:
                if ready:
                    self._pump()
                else:
                    self.duck.sense()

    def _pump(self) -> None:
        if self._master is None:
            return
        with contextlib.suppress(BlockingIOError):
            while chunk := os.read(self._master, 4096):
                self._received += chunk
        (baud,) = _TERMIOS2.unpack(fcntl.ioctl(self._master, _TCGETS2, bytes(_TERMIOS2.size)))
        arrived = time.monotonic()
        for request in packets.take_requests(self._received):
            try:
                reply = b"" if self._failure.done() else self.responder.answer(request, baud)
            except BodyFault as fault:
                self._failure.set_result(fault)
                return
            if self._wire_time and baud:
                self._take_wire_time(arrived, request.size + len(reply), baud, wait=bool(reply))
            with contextlib.suppress(BlockingIOError):  # as on a wire, what nobody reads is lost
                os.write(self._master, reply)

    def _take_wire_time(self, start: float, size: int, baud: int, wait: bool) -> None:
        busy_s = size * _BITS_PER_BYTE / baud + self.responder.return_delay_s
        self._wire_free_at = max(self._wire_free_at, start) + busy_s
        if wait:
            time.sleep(max(0, self._wire_free_at - time.monotonic()))
