"""What is on the bus, found without writing a register."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from duckboard import robot
from duckboard.bodies.body import BodyFault, WrongSetting
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.port import CHECK_CABLES, BusPort, ReplyFault, read_servo
from duckboard.bodies.bus.xl330 import Servo

# With no tick to keep, wait longer before calling a servo silent.
SLOW_TIMEOUT_S = 0.1


@dataclass(frozen=True)
class Survey:
    servos: dict[int, Servo]
    """The joints' servos that answered, by id. `survey` adds those at another baud rate."""
    imu: bool
    garbled: tuple[int, ...] = ()
    """Missing ids from which something came, but nothing valid."""
    fresh: Servo | None = None
    """A servo that still has the factory's id. Looked for only while a joint is missing."""

    @property
    def missing(self) -> tuple[int, ...]:
        servos = tuple(servo_id for servo_id in robot.SERVO_IDS if servo_id not in self.servos)
        return servos if self.imu else (*servos, robot.IMU_ID)

    @property
    def wrong_settings(self) -> tuple[WrongSetting, ...]:
        return tuple(wrong for servo in self.servos.values() for wrong in servo.wrong_settings)

    def missing_fault(self) -> BodyFault | None:
        if not self.missing:
            return None
        names = ", ".join(map(robot.device_name, self.missing))
        message, fix = f"no answer from {names}", CHECK_CABLES
        if self.garbled:
            message += f" (only garbled replies for id {', '.join(map(str, self.garbled))})"
            fix += "; two servos with one id garble each other"
        elif not self.servos and not self.imu:
            message = f"nothing answers on the bus, so the servos may be unpowered: {names}"
        elif self.missing != (robot.IMU_ID,):
            fix += "; a new servo needs `duckboard servo adopt JOINT`"
        return BodyFault(
            message,
            expected=f"{robot.JOINT_COUNT} servos and the IMU",
            found=f"{len(self.servos)} servos and {'the' if self.imu else 'no'} IMU",
            fix=fix,
            missing=self.missing,
        )

    def firmware_fault(self) -> BodyFault | None:
        """Why a fast sync read cannot work, if it cannot."""
        needed = xl330.FAST_SYNC_READ_FIRMWARE
        old = ", ".join(
            f"{robot.device_name(servo.id)} has firmware {servo.firmware}"
            for servo in self.servos.values()
            if servo.firmware < needed
        )
        if not old:
            return None
        return BodyFault(
            f"{old}, and a fast sync read needs {needed}: set `fast_sync_read = false` under [bus]",
            expected=f"firmware {needed} or later on every servo",
            found=old,
            fix="set `fast_sync_read = false` under [bus] and restart, or update the firmware",
        )


def roll_call(wire: BusPort) -> Survey:
    """Hear from the robot's own ids, at the bus's own speed."""
    imu = wire.ping(robot.IMU_ID) or wire.ping(robot.IMU_ID)
    servos, garbled = {}, []
    for servo_id in robot.SERVO_IDS:
        try:
            servos[servo_id] = read_servo(wire, servo_id)
        except ReplyFault as fault:
            if not fault.silent:
                garbled.append(servo_id)
    return Survey(servos, imu, tuple(garbled))


def search(wire: BusPort) -> Survey:
    """The roll call, then a look for each missing servo at other speeds, and for a new one."""
    found = roll_call(wire)
    missing = [servo_id for servo_id in found.missing if servo_id != robot.IMU_ID]
    if not missing:
        return found
    servos = dict(found.servos)
    if servos:  # on a dead bus the search would only take long
        for servo_id in missing:
            if stray := _find(wire, servo_id, xl330.OTHER_BAUDS):
                servos[servo_id] = stray
    fresh = _find(wire, xl330.FACTORY_ID, (xl330.FACTORY_BAUD, xl330.BAUD) * 2)
    return replace(found, servos=servos, fresh=fresh)


def _find(wire: BusPort, servo_id: int, bauds: tuple[int, ...]) -> Servo | None:
    try:
        for baud in bauds:
            with contextlib.suppress(ReplyFault):
                if wire.set_baud(baud) and wire.ping(servo_id):
                    return read_servo(wire, servo_id, baud)
        return None
    finally:
        wire.set_baud(xl330.BAUD)


@contextlib.contextmanager
def open_port(port: str) -> Iterator[BusPort]:
    """For work by hand. Raises PortBusy while a daemon, or anything else, holds the port."""
    with contextlib.closing(BusPort(port, timeout_s=SLOW_TIMEOUT_S)) as wire:
        wire.open()
        yield wire


def survey(port: str) -> Survey:
    with open_port(port) as wire:
        return search(wire)
