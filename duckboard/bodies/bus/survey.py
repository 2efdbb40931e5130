"""What is on the bus, found without writing a register."""

import contextlib
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.body import BodyFault, WrongSetting
from duckboard.bodies.bus import imu, xl330
from duckboard.bodies.bus.port import CHECK_CABLES, BusPort, ReplyFault, read_servo
from duckboard.bodies.bus.servo import KNEES, Need, Servo
from duckboard.bodies.bus.xl330 import ImpactGuard

# With no tick to keep, wait longer before calling a servo silent.
SLOW_TIMEOUT_S = 0.1
_FAST_READ_TRIES = 5
_IMU_PINGS = 4
# Each limb hangs from its first servo, so if these are silent, all are.
_FIRST_OF_LIMBS = robot.SERVO_IDS[::5]


class OldFirmware(BodyFault):
    code = "body.old_firmware"


class Survey(Struct, frozen=True):
    servos: dict[int, Servo]
    """The joints' servos that answered, by id. `search` adds those at another baud rate."""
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

    def differences(self, need: Need, guard: ImpactGuard | None) -> tuple[WrongSetting, ...]:
        servos = self.servos.values()
        return tuple(wrong for servo in servos for wrong in servo.differences(need, guard))

    @property
    def swapped_with_knees(self) -> tuple[tuple[int, int], ...]:
        """A knee's offset stays in its servo, so under another id it betrays a swap."""
        plain = [i for i in KNEES if i in self.servos and not self.servos[i].set_up_as_knee]
        strays = [i for i, servo in self.servos.items() if i not in KNEES and servo.set_up_as_knee]
        return tuple((knee, stray) for knee in plain for stray in strays)

    def swap_fault(self) -> BodyFault | None:
        if not (pairs := self.swapped_with_knees):
            return None
        knees = ", ".join(dict.fromkeys(robot.device_name(knee) for knee, _ in pairs))
        strays = ", ".join(dict.fromkeys(robot.device_name(stray) for _, stray in pairs))
        swap = f"run `duckboard servo swap {pairs[0][0]} {pairs[0][1]}`"
        return BodyFault(
            f"the ids of {knees} and {strays} look swapped",
            expected=f"a knee's homing offset in {knees}",
            found=f"it in {strays}",
            fix=swap if len(pairs) == 1 else "run `duckboard selftest` to learn which is which",
        )

    def missing_fault(self) -> BodyFault | None:
        if not self.missing:
            return None
        names = ", ".join(map(robot.device_name, self.missing))
        message, fix = f"no answer from {names}", CHECK_CABLES
        if self.garbled:
            message += f" (only garbled replies for id {', '.join(map(str, self.garbled))})"
            silent = [each for each in robot.SERVO_IDS if each in self.missing]
            fix = xl330.shared_id_advice(
                self.garbled[0], [i for i in silent if i not in self.garbled]
            )
        elif not self.servos and not self.imu:
            message = f"nothing answers on the bus, so the servos may be unpowered: {names}"
            fix += "; if they have power, `duckboard servo scan` tries other baud rates"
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
            if servo.firmware < needed and servo.firmware not in xl330.GUARD_FIRMWARES
        )
        if not old:
            return None
        return OldFirmware(
            f"{old}, and a fast sync read needs {needed}: set `fast_sync_read = false` under [bus]",
            expected=f"firmware {needed} or later on every servo",
            found=old,
            fix="set `fast_sync_read = false` under [bus] and restart, or update the firmware",
        )


def roll_call(wire: BusPort) -> Survey:
    """Hear from the robot's own ids, at the bus's own speed."""
    has_imu = any(wire.ping(robot.IMU_ID) for _ in range(_IMU_PINGS))
    servos, garbled = {}, []
    for servo_id in robot.SERVO_IDS:
        try:
            servos[servo_id] = read_servo(wire, servo_id)
        except ReplyFault as fault:
            if not fault.silent:
                garbled.append(servo_id)
    return Survey(servos, has_imu, tuple(garbled))


def imu_fast_read_fault(wire: BusPort) -> BodyFault | None:
    """The IMU board's version tells nothing of this, so it is asked in both ways."""

    def answers(fast: bool) -> bool:
        wire.use_fast_sync_read(fast)
        try:
            wire.sync_read([robot.IMU_ID], xl330.PRESENT_PWM, imu.BLOCK.size)
        except ReplyFault as fault:
            return not (fault.silent and fault.device_id in (robot.IMU_ID, None))
        return True

    # A bad cable loses both kinds alike, and would hardly lose only one so many times.
    lacks_it = all(not answers(fast=True) and answers(fast=False) for _ in range(_FAST_READ_TRIES))
    wire.use_fast_sync_read(wire.fast_sync_read)
    if not lacks_it:
        return None
    setting = "set `fast_sync_read = false` under [bus]"
    return OldFirmware(
        f"the IMU board answers a plain sync read, but not a fast one: {setting}",
        expected="firmware with fast sync read on the IMU board",
        found="no answer to a fast sync read",
        fix=f"{setting} and restart, or update the IMU board's firmware",
    )


def search(wire: BusPort) -> Survey:
    """The roll call, then a look for each missing servo at other speeds, and for a new one."""
    found = roll_call(wire)
    missing = [servo_id for servo_id in found.missing if servo_id != robot.IMU_ID]
    if not missing:
        return found
    servos = dict(found.servos)
    bauds = list(xl330.OTHER_BAUDS)
    for servo_id in sorted(missing, key=lambda each: each not in _FIRST_OF_LIMBS):
        if not servos and servo_id not in _FIRST_OF_LIMBS:
            break  # on a dead bus the rest of the search would only take long
        if servo_id not in found.garbled and (stray := find(wire, servo_id, bauds)):
            servos[servo_id] = stray
            bauds.sort(key=stray.baud.__ne__)  # the next is likely at the same rate
    servos = {each: servos[each] for each in robot.SERVO_IDS if each in servos}
    fresh = find(wire, xl330.FACTORY_ID, (xl330.FACTORY_BAUD, xl330.BAUD) * 2)
    return replace(found, servos=servos, fresh=fresh)


def find(wire: BusPort, servo_id: int, bauds: Sequence[int]) -> Servo | None:
    try:
        for baud in bauds:
            with contextlib.suppress(ReplyFault):
                if wire.set_baud(baud):
                    return read_servo(wire, servo_id, baud, silences=1)
        return None
    finally:
        wire.set_baud(xl330.BAUD)


class Answer(Struct, frozen=True):
    id: int
    baud: int
    model: int
    firmware: int | None


def scan(wire: BusPort) -> Iterator[Answer]:
    """Everything on the bus, whatever its id and its baud rate."""
    for baud in filter(wire.set_baud, (xl330.BAUD, *xl330.OTHER_BAUDS)):
        for device_id, model in sorted(wire.scan().items()):
            firmware = None
            with contextlib.suppress(ReplyFault):
                if device_id != robot.IMU_ID:  # it is not known to answer a plain read
                    firmware = wire.read_surely(device_id, xl330.FIRMWARE, 1, silences=2)[0]
            yield Answer(device_id, baud, model, firmware)
    wire.set_baud(xl330.BAUD)


@contextlib.contextmanager
def open_port(port: str) -> Iterator[BusPort]:
    """For work by hand. Raises PortBusy while a daemon, or anything else, holds the port."""
    with contextlib.closing(BusPort(port, timeout_s=SLOW_TIMEOUT_S)) as wire:
        wire.open()
        yield wire
