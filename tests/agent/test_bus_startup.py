"""How the agent starts and ends on the bus."""

import numpy as np
import pytest

from duckboard import robot
from duckboard.model.metadata import JOINT_ORDER
from tests.support import models
from tests.support.agent import running_agent
from tests.support.bus import (
    SHORT_TIMEOUT_S,
    body_on,
    bus_section,
    config_for,
    goals,
    registers,
    written,
)
from tests.support.commands import duckboard
from tests.support.rig import Rig
from tools.emulated_bus.bus import EmulatedBus

CROUCH = np.linspace(-0.3, 0.3, robot.JOINT_COUNT)


@pytest.fixture
def bus(tmp_path):
    with EmulatedBus(tmp_path / "bus") as bus:
        bus.body.sample.positions[:] = CROUCH
        bus.duck.sense()
        yield bus


def test_a_real_agent_touches_neither_goals_nor_torque(tmp_path, bus):
    for index, servo_id in enumerate(robot.SERVO_IDS):
        bus.set_register(servo_id, "torque", index % 2)
    torque = registers(bus, "torque")
    with running_agent(tmp_path, bus_section(bus), body="bus") as agent:
        agent.wait_for(lambda: agent.call("robot.health")["imu"]["ready"])
        refused = duckboard("servo", "reboot", "mouth", "--yes", "--config", agent.config)
        assert (refused.returncode, f"(pid {agent.process.pid})" in refused.stderr) == (1, True)
        assert agent.stop() == 0
    assert written(bus, "goal") == written(bus, "torque") == []
    assert registers(bus, "torque") == torque


def test_enable_writes_the_measured_pose_before_it_turns_torque_on(tmp_path, bus):
    with body_on(bus) as body:
        rig = Rig(tmp_path, body=body)
        rig.tick(30)
        bus.body.sample.positions[0] = 0.5  # a hand moves a limp joint
        rig.call("robot.enable", on=True)
        rig.tick()
    writes = written(bus)
    first_torque = writes.index(written(bus, "torque")[0])
    last_goal = [w for w in writes[:first_torque] if (w.device_id, w.address) == (20, 116)][-1]
    assert int.from_bytes(last_goal.data, "little") == pytest.approx(2374, abs=12)


def test_startup_serves_health_and_writes_nothing_until_every_servo_answers(tmp_path, bus):
    bus.unplug(34)
    with body_on(bus, timeout_s=SHORT_TIMEOUT_S) as body:
        rig = Rig(tmp_path, body=body)
        assert set(rig.labels(60)) == {"held"}
        health = rig.health()
        assert (health["degraded"], "servo 34 (mouth)" in health["reason"]) == (True, True)
        assert (health["bus"]["startup_failures"], health["control_loop"]["ticks"]) == (2, 61)
        assert written(bus) == []
        bus.plug(34)
        rig.tick(150)
        assert rig.health()["healthy"]
    assert len(goals(bus)) == 0


@pytest.mark.parametrize(
    ("servo", "register", "value"),
    [(23, "drive_mode", 1), (12, "profile_velocity", 40), (31, "pwm_limit", 300)],
)
def test_a_setting_that_moves_a_joint_wrongly_degrades_and_refuses(
    tmp_path, bus, servo, register, value
):
    bus.set_register(servo, register, value)
    with body_on(bus) as body:
        rig = Rig(tmp_path, body=body)
        rig.labels(30)
        assert rig.health()["degraded"]
        for answer in (rig.call("robot.enable", on=True), rig.call("robot.init")):
            assert not answer["accepted"]
            assert robot.device_name(servo) in answer["reason"]
            assert robot.device_name(servo) in rig.health()["reason"]


def test_old_firmware_is_degraded_and_names_the_key(tmp_path, bus):
    bus.set_register(10, "firmware", 45)
    with body_on(bus) as body:
        health = Rig(tmp_path, body=body).health()
    assert (health["degraded"], "fast_sync_read = false" in health["reason"]) == (True, True)
    with body_on(bus, fast=False) as body:
        assert Rig(tmp_path, body=body).health()["healthy"]


@pytest.mark.slow
def test_a_config_for_other_servos_ends_the_agent_before_the_port_is_opened(
    tmp_path, bus, socket_path
):
    config = config_for(bus, 'protocol = "feetech"')
    places = ["--config", config, "--socket", socket_path, "--state-dir", tmp_path / "state"]
    done = duckboard("agent", *places, "--policy-dir", tmp_path, timeout=120)
    assert (done.returncode, "bus.protocol" in done.stderr) == (1, True)
    assert not bus.responder.requests


@pytest.mark.slow
@pytest.mark.parametrize("allowed", [False, True])
def test_another_joint_order_is_refused_unless_it_is_allowed(tmp_path, bus, allowed):
    path = tmp_path / "mirrored.onnx"
    models.linear(path, metadata={"joint_names": ",".join(reversed(JOINT_ORDER))})
    with body_on(bus) as body:
        rig = Rig(tmp_path, body=body, allow_joint_order=allowed)
        answer = rig.call("robot.loadPolicy", slot="walk", path=str(path))
        rig.tick()
    assert answer["accepted"] == rig.slots()["walk"]["overridden"] == allowed
    assert allowed or "--allow-joint-order" in answer["fault"]["fix"]


@pytest.mark.slow
def test_relax_does_not_claim_that_torque_is_off_while_the_servos_are_out_of_reach(tmp_path):
    with (
        EmulatedBus(tmp_path / "bus") as bus,
        running_agent(tmp_path, bus_section(bus), body="bus") as agent,
    ):
        agent.wait_for(lambda: agent.call("robot.init")["accepted"])
        agent.wait_for(lambda: registers(bus, "torque") == [1] * 15)
        bus.remove_port()
        agent.wait_for(lambda: agent.call("robot.health").get("degraded"))
        done = agent.cli("relax", "--yes")
        assert (done.returncode, done.stdout) == (1, "")
        assert "torque may still be on" in done.stderr
        bus.restore_port()
        agent.wait_for(lambda: registers(bus, "torque") == [0] * 15)
        agent.wait_for(lambda: "torque off" in agent.cli("status").stdout)
