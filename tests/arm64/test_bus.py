"""The ARM64 bundle's own rustypot, on an emulated Cortex-A55, against the emulated bus."""

import numpy as np

from tests.support.agent import running_agent
from tests.support.bus import bus_section, bus_with_simulator, goals, registers, written
from tests.support.policy_sets import only_walk
from tests.support.simulator import simulator
from tools.bundle.build import unpacked_bundle
from tools.emulation.user_mode import emulator_command


def test_the_bundle_walks_on_the_bus_and_names_a_servo_that_falls_silent(tmp_path, shared):
    command = emulator_command(unpacked_bundle("arm64"))
    policy = only_walk(shared / "trained/walk.onnx")
    with (
        simulator(shared, hand="always") as sim,
        bus_with_simulator(tmp_path / "bus", sim) as bus,
        running_agent(tmp_path, policy + bus_section(bus), body="bus", command=command) as agent,
    ):
        agent.wait_for(lambda: agent.call("robot.health")["imu"]["ready"])
        assert written(bus, "goal") == written(bus, "torque") == []

        # Enabled again and again, since on a busy machine timeouts can add up to an outage.
        def walking():
            agent.call("robot.enable", on=True)
            agent.call("robot.move", vx=0.3)
            return agent.label() == "walk"

        agent.wait_for(walking)
        bus.responder.requests.clear()
        agent.wait_for(lambda: walking() and len(goals(bus)) > 200)
        assert registers(bus, "torque") == [1] * 15
        assert np.ptp(goals(bus), axis=0).max() > 100
        assert agent.call("robot.health")["battery"]["volts"] == 7.4

        bus.unplug(23)
        agent.wait_for(lambda: agent.call("robot.health")["bus"].get("missing") == [23])
        assert agent.stop() == 0
