"""Faults as lines of text, for a person at the keyboard."""

import math
import struct

from duckboard import robot
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.duck import Duck
from tools.emulated_bus.mechanical_faults import inject_mechanical
from tools.emulated_bus.physics import TwinMechanics
from tools.emulated_bus.registers import REGISTERS
from tools.emulated_bus.responder import Spoil
from tools.emulated_bus.words import device_id, joint_index, number, servo_id

FAULTS = """\
unplug ID, plug ID             a device falls silent, or returns with torque off
checksum|partial|late ID [N]   the next N sync reads, or all, go wrong at that device
mend                           reads work again
loss ID PERCENT                that device misses this share of all packets
cable ID PERCENT               so do those behind it in its limb
garble ID PERCENT              this share of that device's replies has a bad checksum
freeze, thaw                   the IMU repeats its last block, or moves again
tilt DEGREES [ROLL]            the IMU is mounted nose down, and right side down, by this much
battery VOLTS, sag OHMS        the supply, and the volts that it loses for each ampere
idle ID|all MA                 what that servo draws at rest
overload ID                    latches until that servo is rebooted
heat ID CELSIUS                at 70 it latches too
horn ID RAD                    the servo reads this much more than its joint's angle
swap ID ID                     those two servos exchange their ids
set ID|all REGISTER VALUE      as in `set 23 drive_mode 1` or `set all firmware 4`
new ID                         swap that servo for a factory-fresh one
vanish, return                 the port goes away, or comes back
With --body twin:
lift, put_down                 the trunk is held in the air, or stood on the floor
tip DEGREES [ROLL]             the lifted trunk is tipped nose down, and right side down
stuck ID, free ID              the joint is jammed, or turns again
weak ID SHARE                  the share of its torque that remains, 0 to 1
friction ID NM                 the joint has this much more dry friction, as in 0.05
backlash ID DEGREES            its gears have this much play each way; sound ones have 1
metal ID                       it has metal gears, with more friction under load
loose ID                       its horn comes off
hand ID [RAD]                  a hand turns the limp joint and back, or holds it at that angle
pose zero|home, hand off       hands hold every limp joint in that pose, or let go"""

_MECHANICAL = (
    *("lift", "put_down", "tip", "hand", "pose"),
    *("stuck", "free", "weak", "friction", "backlash", "metal", "loose"),
)


def inject(bus: EmulatedBus, line: str) -> None:
    """Raises ValueError, having changed nothing, for a line that is not one of FAULTS."""
    match words := line.lower().split():
        case []:
            pass
        case ["unplug", device]:
            bus.unplug(device_id(device))
        case ["plug", device]:
            bus.plug(device_id(device))
        case [("checksum" | "partial" | "late") as how, device, *times] if len(times) < 2:
            bus.spoil_reads(Spoil(how), device_id(device), int(times[0]) if times else math.inf)
        case ["mend"]:
            bus.mend_reads()
        case [("freeze" | "thaw") as verb]:
            bus.freeze_imu(verb == "freeze")
        case ["battery", volts]:
            bus.set_battery(number(volts, 0, 20, "volts"))
        case ["overload", servo]:
            bus.overload(servo_id(servo))
        case ["new", servo]:
            bus.fit_new_servo(servo_id(servo))
        case ["vanish"]:
            bus.remove_port()
        case ["return"]:
            bus.restore_port()
        case _:
            with bus.settled() as duck:
                _change(duck, words)


def _change(duck: Duck, words: list[str]) -> None:
    match words:
        case [("loss" | "cable") as verb, device, percent]:
            first, share = device_id(device), number(percent, 0, 100, "per cent") / 100
            for each in duck.devices:
                if each == first or (
                    verb == "cable" and each > first and each // 10 == first // 10
                ):
                    duck.devices[each].loss = share
        case ["tilt", pitch, *roll] if len(roll) < 2:
            angles = [number(word, -180, 180, "degrees") for word in (*(roll or ["0"]), pitch)]
            if isinstance(duck.mechanics, TwinMechanics):
                duck.mechanics.tilt_imu(*angles)
            else:
                duck.imu.tilt = math.radians(angles[0]), math.radians(angles[1])
        case ["garble", device, percent]:
            duck.devices[device_id(device)].garbling = number(percent, 0, 100, "per cent") / 100
        case ["idle", servo, milliamps]:
            idle_ma = number(milliamps, 0, 200, "mA")
            for each in robot.SERVO_IDS if servo == "all" else (servo_id(servo),):
                duck.servos[each].idle_ma = idle_ma
        case ["sag", ohms]:
            duck.battery_ohms = number(ohms, 0, 10, "ohms")
            duck.set_battery(duck.mechanics.volts)
        case ["heat", servo, celsius]:
            duck.servos[servo_id(servo)].heat(round(number(celsius, 0, 120, "degrees")))
        case ["horn", servo, angle]:
            offset = number(angle, -3.2, 3.2, "rad")
            if isinstance(duck.mechanics, TwinMechanics):
                duck.mechanics.change(joint_index(servo), offset_rad=offset)
            else:
                duck.servos[servo_id(servo)].horn_error = offset
        case ["swap", one, other]:
            a, b = duck.servos[servo_id(one)], duck.servos[servo_id(other)]
            a["id"], b["id"] = b["id"], a["id"]
        case ["set", device, name, value]:
            _set(duck, robot.SERVO_IDS if device == "all" else (device_id(device),), name, value)
        case [verb, *_] if verb in _MECHANICAL:
            inject_mechanical(duck.mechanics, words)
        case _:
            raise ValueError("no such fault")


def _set(duck: Duck, device_ids: tuple[int, ...], name: str, word: str) -> None:
    value = int(word)
    if name not in REGISTERS:
        raise ValueError(f"the registers are {', '.join(REGISTERS)}")
    if (allowed := REGISTERS[name].writable) is not None and value not in allowed:
        raise ValueError(f"{name} is from {allowed[0]} to {allowed[-1]}")
    try:
        for each in device_ids:
            duck.devices[each][name] = value
    except struct.error as error:
        raise ValueError(f"{name} cannot hold {value}") from error
