"""The emulated bus, and a body on it that a busy machine does not time out."""

import contextlib
import subprocess
import sys

import numpy as np
from msgspec.structs import replace

from duckboard.agent.loop.servo_bus import bus_body
from duckboard.bodies.body import BodyFault
from duckboard.bodies.bus.body import BusBody
from duckboard.bodies.sim import SimBody
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.config.layers import read_config
from tests.support.rig import Rig
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.console import inject
from tools.emulated_bus.packets import Instruction
from tools.emulated_bus.physics import TwinMechanics
from tools.emulated_bus.registers import REGISTERS

# For tests in which everything answers, so that it is never waited out.
ENDLESS_TIMEOUT_S = 30
# For tests that wait out silence. The machine can still stall for longer: use `eventually`.
SHORT_TIMEOUT_S = 0.25


@contextlib.contextmanager
def body_on(bus: EmulatedBus, *, fast=True, board="zero3", timeout_s=ENDLESS_TIMEOUT_S):
    body = BusBody(str(bus.link), fast_sync_read=fast, board=board, timeout_s=timeout_s)
    with contextlib.closing(body):
        yield body


def eventually(action, attempts=10):
    """The result of `action`, tried again after a BodyFault as the agent would."""
    for _ in range(attempts - 1):
        with contextlib.suppress(BodyFault):
            return action()
    return action()


@contextlib.contextmanager
def bus_with_simulator(link, sim):
    with EmulatedBus(link, SimBody("127.0.0.1", sim.port, ENDLESS_TIMEOUT_S)) as bus:
        yield bus


@contextlib.contextmanager
def bus_with_twin(link, clock, *faults, figures=NOMINAL, board="zero3"):
    """In lockstep: each read of the sensors advances the physics to `clock()`.

    `bus.duck.mechanics.twin` is the Twin; touch it inside `with bus.settled()`.
    """
    with EmulatedBus(link, board=board, mechanics=TwinMechanics(figures, clock)) as bus:
        for fault in faults:
            inject(bus, fault)
        yield bus


@contextlib.contextmanager
def rig_on_twin(folder, config="", *faults, timeout_s=ENDLESS_TIMEOUT_S, **options):
    """The agent, on its fake clock, with the body that its config and calibration ask for."""
    (folder / "robotd.toml").write_text(config)
    settings = read_config(folder / "robotd.toml").settings
    settings = replace(settings, bus=replace(settings.bus, port=str(folder / "bus")))
    rig = None
    options.setdefault("board", settings.board.version)
    with (
        bus_with_twin(
            folder / "bus", lambda: rig.now if rig else 1000.0, *faults, **options
        ) as bus,
        contextlib.closing(bus_body(settings, folder / "state", timeout_s)) as body,
    ):
        rig = Rig(folder, config, body=body)
        yield rig, bus


def bus_section(bus):
    return f'[bus]\nport = "{bus.link}"\n'


def config_for(bus, extra=""):
    """A config file for the bus's port. `extra` continues the [bus] section."""
    path = bus.link.with_suffix(".toml")
    path.write_text(bus_section(bus) + extra)
    return path


def registers(bus, name):
    """That register of each servo, in joint order."""
    with bus.settled() as duck:
        return [servo[name] for servo in duck.servos.values()]


def written(bus, name=None):
    """Every write so far, or those to one register."""
    with bus.settled():
        writes = list(bus.responder.writes)
    return [write for write in writes if name is None or write.address == REGISTERS[name].address]


def goals(bus):
    """The goal counts of each sync write so far, a row of 15 for each."""
    with bus.settled():
        requests = list(bus.responder.requests)
    rows = [
        np.frombuffer(request.params, [("id", "u1"), ("goal", "<i4")], offset=4)["goal"]
        for request in requests
        if request.instruction == Instruction.SYNC_WRITE
        and request.params[0] == REGISTERS["goal"].address
    ]
    return np.reshape(rows, (-1, 15))


@contextlib.contextmanager
def held_open(port):
    """Another program that has the port open and takes no lock, as a getty or an old robotd."""
    code = (
        "import os, sys; os.open(sys.argv[1], os.O_RDWR | os.O_NOCTTY); print(flush=True); input()"
    )
    command = [sys.executable, "-S", "-c", code, str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()
