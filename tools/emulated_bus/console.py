"""Faults as lines of text, for a person at the keyboard."""

import math
import struct

from duckboard import robot
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.devices import REGISTERS
from tools.emulated_bus.responder import Spoil

FAULTS = """\
unplug ID, plug ID             a device falls silent, or returns with torque off
checksum|partial|late ID [N]   the next N sync reads, or all, go wrong at that device
mend                           reads work again
freeze, thaw                   the IMU repeats its last block, or moves again
battery VOLTS                  the supply of every servo
overload ID                    latches until that servo is rebooted
set ID REGISTER VALUE          as in `set 23 homing_offset 0` or `set 10 firmware 45`
new ID                         swap that servo for a factory-fresh one
vanish, return                 the port goes away, or comes back"""


def inject(bus: EmulatedBus, line: str) -> None:
    """Raises ValueError, having changed nothing, for a line that is not one of FAULTS."""
    match line.lower().split():
        case []:
            pass
        case ["unplug", device]:
            bus.unplug(_device(device))
        case ["plug", device]:
            bus.plug(_device(device))
        case [("checksum" | "partial" | "late") as how, device, *times] if len(times) < 2:
            bus.spoil_reads(Spoil(how), _device(device), int(times[0]) if times else math.inf)
        case ["mend"]:
            bus.mend_reads()
        case [("freeze" | "thaw") as verb]:
            bus.freeze_imu(verb == "freeze")
        case ["battery", volts]:
            if not 0 <= float(volts) <= 20:
                raise ValueError("expected 0 to 20 volts")
            bus.set_battery(float(volts))
        case ["overload", servo]:
            bus.overload(_servo(servo))
        case ["set", servo, name, value]:
            _set(bus, _servo(servo), name, int(value))
        case ["new", servo]:
            bus.fit_new_servo(_servo(servo))
        case ["vanish"]:
            bus.remove_port()
        case ["return"]:
            bus.restore_port()
        case _:
            raise ValueError("no such fault")


def _servo(word: str) -> int:
    if not word.isdecimal() or int(word) not in robot.SERVO_IDS:
        raise ValueError(f"no servo has id {word}: they are 10-14, 20-24 and 30-34")
    return int(word)


def _device(word: str) -> int:
    return robot.IMU_ID if word == str(robot.IMU_ID) else _servo(word)


def _set(bus: EmulatedBus, servo_id: int, name: str, value: int) -> None:
    if name not in REGISTERS:
        raise ValueError(f"the registers are {', '.join(REGISTERS)}")
    if (allowed := REGISTERS[name].writable) is not None and value not in allowed:
        raise ValueError(f"{name} is from {allowed[0]} to {allowed[-1]}")
    try:
        bus.set_register(servo_id, name, value)
    except struct.error as error:
        raise ValueError(f"{name} cannot hold {value}") from error
