"""Changes to servos: planned from a survey, so that they can be shown before they are made."""

import contextlib
import time
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.body import BodyFault
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.port import TRIES, BusPort, ReplyFault, read_servo, reboot_servos
from duckboard.bodies.bus.servo import Servo, Setting
from duckboard.bodies.bus.survey import Survey
from duckboard.bodies.bus.xl330 import ImpactGuard

# A servo acknowledges a write before its EEPROM has it.
EEPROM_SETTLE_S = 0.02
SPARE_ID = 250


class Repair(Struct, frozen=True):
    """Give `servo` these settings and this id, then reboot it."""

    servo: Servo
    final_id: int
    settings: tuple[Setting, ...] = ()

    @property
    def name(self) -> str:
        return robot.device_name(self.final_id)

    def steps(self) -> Iterator[str]:
        for setting in self.settings:
            yield f"{setting.name}: {setting.decode(self.servo.table)} -> {setting.value}"
        if self.final_id != self.servo.id:
            yield f"id: {self.servo.id} -> {self.final_id}"
        errors = " and ".join(self.servo.hardware_errors)
        yield f"reboot, to clear {errors}" if errors else "reboot"


def plan_fix(found: Survey, guard: ImpactGuard | None, keep_trims: bool = True) -> list[Repair]:
    """Servos whose ids look swapped are left alone: their offsets are the only sign of it."""
    swapped = {servo_id for pair in found.swapped_with_knees for servo_id in pair}
    return [
        Repair(servo, servo.id, changes)
        for servo in found.servos.values()
        if servo.id not in swapped and (changes := servo.changes_to_be(servo.id, guard, keep_trims))
    ]


def plan_swap(
    found: Survey, spare: Servo | None, servo_ids: tuple[int, int], guard: ImpactGuard | None
) -> list[Repair]:
    """Three changes of id, by way of SPARE_ID. A swap that was cut short has fewer left."""
    low, high = sorted(servo_ids)

    def renumber(servo: Servo, servo_id: int) -> Repair:
        return Repair(servo, servo_id, servo.changes_to_be(servo_id, guard))

    match found.servos.get(low), found.servos.get(high), spare:
        case Servo() as first, Servo() as second, None:
            parked = replace(first, id=SPARE_ID)
            return [Repair(first, SPARE_ID), renumber(second, low), renumber(parked, high)]
        case None, Servo() as second, Servo() as parked:
            return [renumber(second, low), renumber(parked, high)]
        case Servo(), None, Servo() as parked:
            return [renumber(parked, high)]
    raise found.missing_fault() or BodyFault(
        f"a swap needs id {SPARE_ID} for a moment, and a servo has it",
        expected=f"no answer from id {SPARE_ID}",
        found="a servo",
        fix="unplug that servo",
    )


def plan_reboot(found: Survey, servo_ids: tuple[int, ...]) -> list[Repair]:
    """The servos named, or else each one with a latched error."""
    if set(servo_ids) - set(found.servos) and (fault := found.missing_fault()):
        raise fault
    return [
        Repair(servo, servo.id)
        for servo in found.servos.values()
        if (servo.id in servo_ids if servo_ids else servo.hardware_errors)
    ]


def plan_adoption(
    found: Survey, new: Servo | None, old_id: int, servo_id: int, guard: ImpactGuard | None
) -> list[Repair]:
    """`new` is the servo that answers as `old_id`, if one does."""
    name = robot.device_name(servo_id)
    if servo_id in found.servos or servo_id in found.garbled:
        raise BodyFault(
            f"{name} is already on the bus",
            expected=f"no servo with id {servo_id}, since two would garble each other",
            found=f"a reply from id {servo_id}",
            fix="check the joint's name, or unplug the old servo; `duckboard servo fix` mends it",
        )
    if new is None:
        kind = "factory-fresh servo" if old_id == xl330.FACTORY_ID else f"servo with id {old_id}"
        raise BodyFault(
            f"there is no {kind} to make {name}",
            expected=f"one servo with id {old_id}",
            found="no valid reply from that id",
            fix="check its cable and the power; connect new servos one at a time",
        )
    return [Repair(new, servo_id, new.changes_to_be(servo_id, guard, keep_trim=False))]


def carry_out(wire: BusPort, repair: Repair) -> None:
    """The id goes last, so the same command can finish a repair that was cut short."""
    servo, final_id = repair.servo, repair.final_id
    baud = servo.baud
    if repair.settings or final_id != servo.id:
        # The EEPROM is locked under torque.
        _store(wire, (servo.id, baud), xl330.TORQUE_ENABLE, b"\0", (servo.id, baud))
    for setting in repair.settings:
        before, baud = baud, xl330.BAUD if setting.address == xl330.BAUD_RATE else baud
        _store(wire, (servo.id, before), setting.address, setting.encode(), (servo.id, baud))
    if final_id != servo.id:
        _store(wire, (servo.id, baud), xl330.ID, bytes([final_id]), (final_id, baud))
    wire.set_baud(baud)
    reboot_servos(wire, [final_id])
    if final_id != SPARE_ID:  # its settings come with its next id
        _verify(repair, read_servo(wire, final_id, baud, silences=TRIES))


def _store(
    wire: BusPort, at: tuple[int, int], address: int, data: bytes, then_at: tuple[int, int]
) -> None:
    """A servo is at an id and a baud rate, either of which the write may change."""
    for _ in range(TRIES):
        wire.set_baud(at[1])
        with contextlib.suppress(ReplyFault):  # reading it back decides, not the acknowledgement
            wire.write(at[0], address, data)
        time.sleep(EEPROM_SETTLE_S)
        wire.set_baud(then_at[1])
        with contextlib.suppress(ReplyFault):
            if wire.read(then_at[0], address, len(data)) == data:
                return


def _verify(repair: Repair, servo: Servo) -> None:
    for setting in repair.settings:
        if (stored := setting.decode(servo.table)) != setting.value:
            raise BodyFault(
                f"{repair.name} did not keep its {setting.name}",
                expected=str(setting.value),
                found=str(stored),
                fix="run `duckboard servo fix`; if it fails again, replace the servo",
            )
    if errors := " and ".join(servo.hardware_errors):
        raise BodyFault(
            f"{repair.name} still reports {errors} after its reboot",
            expected="no hardware error",
            found=errors,
            fix="run `duckboard doctor --bus`, which says what causes it",
        )
