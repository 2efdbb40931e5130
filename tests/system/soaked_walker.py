"""The soak's agent on the emulated bus: a trained gait walks the twin, which must stay up."""

import contextlib
import functools
import hashlib
import json
import math
import shutil
import sys

from duckboard import robot
from duckboard.model.protobuf import encode
from tests.support.bus import SHORT_TIMEOUT_S, bus_section, registers
from tests.support.policy_sets import DEFAULT_FILES, write_set
from tests.support.trouble import magnified
from tests.system.soaked import Soaked, agent_to_soak
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.console import inject
from tools.emulated_bus.physics import TwinMechanics
from tools.emulated_bus.responder import Spoil

# Real servos answer at once. These share their cores, so the agent waits longer for them.
PATIENT_AGENT = f"""import runpy, duckboard.bodies.bus.port as port
port.TIMEOUT_S = {SHORT_TIMEOUT_S}
runpy.run_module("duckboard", run_name="__main__")"""
COASTED_READS = 3


class Lockstep(TwinMechanics):
    """One period passes for each write of goals, however long the machine takes over it."""

    def __init__(self):
        self.ticks = self.reads = 0
        super().__init__(clock=lambda: self.ticks / robot.CONTROL_HZ)

    def read(self, sample):
        super().read(sample)
        self.reads += 1

    def drive(self, drives, goals_written):
        super().drive(drives, goals_written)
        self.ticks += goals_written


def stops_the_gait(fault):
    """Nothing balances the robot after such a fault, so it may fall, and a hand stands it up."""

    @functools.wraps(fault)
    def then_stand_it_up(self):
        fault(self)
        self.stand_up()

    return then_stand_it_up


class SoakedWalker(Soaked):
    def __init__(self, agent, chance, networks, bus):
        super().__init__(agent, chance, networks)
        self.bus, self.mechanics = bus, bus.duck.mechanics
        gait = agent.policy_dir / DEFAULT_FILES["walk"]
        self.wild = magnified(gait, self.folder / "wild.onnx", 57)
        self.copy = self.folder / "copy.onnx"  # the same gait under another digest
        self.copy.write_bytes(gait.read_bytes() + encode((6, b"a copy")))
        self.stalls, self.walked_m = 0, 0.0
        self.stand_up()

    def status(self):
        return self.agent.call("duckboard.status")

    def lost(self):
        return self.agent.call("robot.health")["bus"]["lost_reads"]

    def expect_code(self, code):
        def told():
            health = self.agent.call("robot.health")
            notices = health.get("reasons", []) + health.get("warnings", [])
            return code in [notice["code"] for notice in notices]

        self.agent.wait_for(told)

    def is_limp(self):
        return self.status()["phase"] == "relaxed" and not any(registers(self.bus, "torque"))

    def stand_up(self):
        # The order is repeated, since the bus may not be back yet.
        self.agent.wait_for(lambda: self.agent.call("robot.relax") and self.is_limp())
        inject(self.bus, "put_down")
        # No real hand is this quick: a ramp must not start from a reading of the robot as it lay.
        seen = self.mechanics.reads + 10
        self.agent.wait_for(lambda: self.mechanics.reads > seen)
        twin = self.mechanics.twin
        self.known_falls, self.place = twin.falls, twin.trunk[:2].tolist()
        self.agent.wait_for(
            lambda: (
                self.agent.call("robot.enable", on=True)["accepted"]
                and self.agent.label() == "walk"
            )
        )
        self.known_losses = self.lost()

    def stride(self, ticks):
        end = self.mechanics.ticks + ticks

        def there():
            self.agent.notify("robot.move", vx=0.3)
            return self.mechanics.ticks >= end

        self.agent.wait_for(there)

    def walk(self):
        """It has neither fallen nor stopped since it was last stood up, and no hand holds it."""
        self.stride(15)
        status, twin = self.status(), self.mechanics.twin
        found = twin.falls, twin.held, status["enabled"], status["policy"]
        walking = found == (self.known_falls, False, True, "walk")
        warnings = self.agent.call("robot.health").get("warnings", ())
        frozen = any("the agent did not run" in warning["text"] for warning in warnings)
        if not walking and (frozen or self.lost() > self.known_losses + COASTED_READS):
            # The machine froze the agent or the emulated servos for a second: a true outage.
            self.stalls += 1
            self.stand_up()
        else:
            assert walking, self.evidence(found)
            before, self.place = self.place, twin.trunk[:2].tolist()
            self.walked_m += math.dist(before, self.place)
        self.expect("healthy")

    def evidence(self, found):
        # The agent's disk goes when the agent does, and with it the recording of the fall.
        kept = self.folder / "recordings"
        with contextlib.suppress(OSError):
            shutil.copytree(self.disk / "state/recordings", kept)
        return (
            f"{found}, after {self.known_falls} falls and {self.lost() - self.known_losses} reads "
            f"lost to the machine; see {kept}\n{self.agent.log()[-3000:]}"
        )

    def summary(self):
        twin = self.mechanics.twin
        return (
            f"the twin lived {twin.time:.0f} s and walked {self.walked_m:.1f} m; it fell "
            f"{twin.falls} times after a stop, and the machine stalled its bus {self.stalls} times"
        )

    def change(self, method, **params):
        """Change the walking network in mid-stride. Returns the outcome, and the slot."""
        answer = self.agent.call(f"duckboard.{method}", slot="walk", **params)
        assert answer["accepted"], answer

        def ended():
            self.stride(2)
            outcome = self.agent.call("duckboard.change", change=answer["change"])
            return outcome["ended"] and outcome

        return self.agent.wait_for(ended), self.agent.settle()["walk"]

    def swap_and_undo(self):
        before = self.agent.settle()["walk"]["digest"]
        tuning = self.chance.choice([{}, {"gain": 210}])
        _, slot = self.change("load", path=str(self.copy), **tuning)
        assert slot["digest"] == hashlib.sha256(self.copy.read_bytes()).hexdigest(), slot
        self.walk()
        assert set(registers(self.bus, "p_gain")) <= {tuning.get("gain", 200)}
        assert self.change("undo")[1]["digest"] == before

    def note(self):
        text = f"new feet, pair {self.chance.random()}"
        self.agent.ask("robot.vetbookNote", text=text)
        book = json.loads((self.disk / "state/vetbook.json").read_text())
        assert text in [event["text"] for event in book["events"]]

    def refused_by_its_trial(self):
        before = self.agent.settle()["walk"]["digest"]
        outcome, slot = self.change("load", path=str(self.wild))
        assert ("trial" in outcome["fault"]["code"], slot["digest"]) == (True, before), outcome
        self.agent.ask("robot.loadPolicy", slot="walk", path=None)  # clears the slot's error
        self.agent.settle()

    def lost_reads(self):
        for _ in range(16):
            self.bus.spoil_reads(Spoil.CHECKSUM, robot.IMU_ID, times=1)
            self.agent.wait_for(lambda: self.stride(1) or not self.bus.responder.spoiled.times)
            self.known_losses += 1
            self.stride(4)
        assert self.lost() >= self.known_losses

    @stops_the_gait
    def runaway(self):
        before = self.agent.settle()["walk"]["digest"]
        self.change("load", path=str(self.wild), trial=False)
        self.expect_code("stopped.runaway")
        self.agent.wait_for(lambda: self.agent.settle()["walk"]["digest"] == before)
        assert not self.status()["enabled"]

    @stops_the_gait
    def bus_errors(self):
        bus, chance = self.bus, self.chance
        bus.spoil_reads(chance.choice(list(Spoil)), 21, times=chance.randrange(1, 8))
        self.agent.wait_for(lambda: not bus.responder.spoiled.times)
        bus.unplug(servo := chance.choice([10, 23, 34]))
        self.expect("degraded", f"servo {servo}")
        bus.plug(servo)

    @stops_the_gait
    def vanished_port(self):
        self.bus.remove_port()
        self.expect("degraded", str(self.bus.link))
        self.bus.restore_port()

    @stops_the_gait
    def heat(self):
        inject(self.bus, "heat 13 69")
        self.expect_code("stopped.servo_hot")
        self.agent.wait_for(self.is_limp)
        assert not self.agent.call("robot.enable", on=True)["accepted"]
        inject(self.bus, "heat 13 35")

    @stops_the_gait
    def overload(self):
        self.bus.overload(23)
        self.expect("degraded", "servo 23 (left_knee) reports: overload")
        self.agent.ask("robot.rebootMotors", ids=[23])
        self.agent.wait_for(self.is_limp)
        self.expect("healthy")

    @stops_the_gait
    def rest(self):
        self.agent.ask("robot.rest")
        self.agent.wait_for(self.is_limp)

    def quick_faults(self):
        return [*super().quick_faults(), self.swap_and_undo, self.note]

    def slow_faults(self):
        return [
            self.refused_by_its_trial,
            self.lost_reads,
            self.runaway,
            self.bus_errors,
            self.vanished_port,
            self.heat,
            self.overload,
            self.rest,
        ]


@contextlib.contextmanager
def soaked_walker(folder, shared, chance, networks):
    write_set(folder / "set")
    shutil.copyfile(shared / "trained/walk.onnx", folder / "set" / DEFAULT_FILES["walk"])
    with EmulatedBus(folder / "port", mechanics=Lockstep()) as bus:
        config = bus_section(bus) + '[policy]\nsitstand = "none"\n'
        with agent_to_soak(folder, config, "bus", (sys.executable, "-c", PATIENT_AGENT)) as agent:
            yield SoakedWalker(agent, chance, networks, bus)
