"""Runs in the guest: loads policies, writes calibrations and adds vet book notes, all at once.

Each change has a number, from which the host can tell what it must leave on the disk.
"""

import itertools
import os
import threading
import traceback
from pathlib import Path

from duckboard import robot
from duckboard.bodies.bus.calibration import Calibration, Tilt, write_calibration
from duckboard.client.changes import ask_to_load, await_load
from duckboard.client.robot import Robot
from duckboard.client.upload import delivered
from duckboard.policy.synthetic import synthetic_model
from duckboard.slots.tuning import SlotTuning

# With the robot's own state folder, an agent on the fake body keeps its vet book in memory.
STATE = Path("/var/lib/robot/state")
# The host's copy of the journal. A write here is on the host when it returns, unlike a log line.
_HOST = "/dev/hvc0"
_PATIENCE_S = 600


def policy(number):
    return synthetic_model(seed=number, marked=False)


def tuning(number):
    return SlotTuning(gain=100 + number)


def calibration(number):
    offsets = dict.fromkeys(robot.JOINT_NAMES, number % 400 / 1000)
    return Calibration(offsets, Tilt(1.0, -1.0), measured_at=str(number))


def _loads(tell):
    file = Path("/tmp/policy.onnx")
    with Robot(timeout_s=_PATIENCE_S) as agent:
        for number in itertools.count(1):
            file.write_bytes(policy(number))
            tell("load", number, "storing")
            with delivered(agent, file) as copy:
                tell("load", number, "saving")
                ticket = ask_to_load(agent, "walk", str(copy), tuning=tuning(number))
                tell("load", number, "swapping")
            await_load(agent, "walk", str(copy), ticket, lambda _progress: None)
            tell("load", number, "done")


def _calibrations(tell):
    for number in itertools.count(1):
        measured = calibration(number)
        tell("calibration", number, "writing")
        write_calibration(STATE, measured)
        tell("calibration", number, "done")


def _notes(tell):
    with Robot(timeout_s=_PATIENCE_S) as agent:
        for number in itertools.count(1):
            tell("note", number, "writing")
            agent.ask("robot.vetbookNote", text=str(number))
            tell("note", number, "done")


def _end_all(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def main():
    host = os.open(_HOST, os.O_WRONLY | os.O_NOCTTY)

    def tell(kind, number, step):
        os.write(host, f"<{kind} {number} {step}>\n".encode())

    threading.excepthook = _end_all
    for changes in (_loads, _calibrations, _notes):
        threading.Thread(target=changes, args=[tell]).start()


if __name__ == "__main__":
    main()
