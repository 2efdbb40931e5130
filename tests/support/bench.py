"""A twin on the bench, in lockstep, and a technician who does what the prompts say."""

import contextlib
import re

from duckboard import robot
from duckboard.bodies.bus.port import BusPort
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.config.settings import BoardSettings, Settings
from duckboard.servos.bench import Bench
from tests.support.bus import SHORT_TIMEOUT_S, bus_with_twin
from tools.emulated_bus.console import inject


def reaction(prompt, faults=()):
    """The emulated bus's lines that carry a prompt out, and the answer. None if it is no prompt."""
    if moved := re.match(r"Move (\w+) by hand", prompt):
        return [f"hand {moved[1]}"], ""
    if asked := re.match(r"Did (\w+) really turn", prompt):
        servo_id = robot.SERVO_IDS[robot.JOINT_NAMES.index(asked[1])]
        return [], "n" if f"stuck {servo_id}" in faults else "y"
    if prompt.endswith("[y/N]"):
        return [], "y"
    if not prompt.endswith("press Enter."):
        return None
    moves = {"forward": "tip 30", "its right": "tip 0 30", "level": "tip 0", "at zero": "pose zero"}
    return [line for words, line in moves.items() if words in prompt], ""


class FakeClock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class ScriptedTechnician:
    """Answers half a second after each prompt. `stop_when` is asked at every pause."""

    def __init__(self, bus, clock, faults):
        self.bus, self.clock, self.faults = bus, clock, faults
        self.told, self.stop_when = [], lambda: False
        self._answer, self._due = None, 0

    def tell(self, text):
        self.told.append(text)
        if planned := reaction(text, self.faults):
            lines, self._answer = planned
            self._due = self.clock.now + 0.5
            for line in lines:
                inject(self.bus, line)

    def answer(self):
        return self._answer if self.clock.now >= self._due else None

    def stop_reason(self):
        return "a signal" if self.stop_when() else None


@contextlib.contextmanager
def twin_on_bench(folder, *faults, figures=NOMINAL, noise_rad=0.0, board="zero3"):
    """`board` is what the robot has; the config always says zero3."""
    clock, link = FakeClock(), folder / "bus"
    with (
        bus_with_twin(link, clock.monotonic, "lift", *faults, figures=figures, board=board) as bus,
        contextlib.closing(BusPort(str(link), timeout_s=SHORT_TIMEOUT_S)) as wire,
    ):
        bus.duck.mechanics.noise_rad = noise_rad
        wire.open()
        settings = Settings(board=BoardSettings("zero3"))
        yield Bench(wire, settings, ScriptedTechnician(bus, clock, faults), clock), bus
