"""Each fault of the emulated bus, under a driving agent: health, message, targets and recovery."""

import contextlib

import numpy as np
import pytest
from click.testing import CliRunner

from duckboard import robot
from duckboard.bodies.bus import survey
from duckboard.cli.main import main
from tests.support import models
from tests.support.bus import SHORT_TIMEOUT_S, body_on, config_for, goals, registers, written
from tests.support.rig import Rig
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.responder import Spoil

# The policy holds every joint 176 counts from home. A ramp covers that at 2 counts a tick.
LEAN = 0.3
JUMP_COUNTS = 10


class Bench:
    """An agent on the emulated bus, whose policy keeps a pose that is far from home."""

    def __init__(self, folder, bus):
        self.folder, self.bus = folder, bus
        self.running = contextlib.ExitStack()
        weights = np.zeros((robot.OBSERVATION_WIDTH, robot.ACTION_WIDTH))
        weights[5] = -LEAN  # times gravity's z
        models.linear(folder / "lean.onnx", models.constant("w", weights))
        self.restart()

    def restart(self):
        self.running.close()
        body = self.running.enter_context(body_on(self.bus, timeout_s=SHORT_TIMEOUT_S))
        self.rig = Rig(self.folder, f'[policy]\nwalk = "{self.folder}/lean.onnx"', body=body)

    def drive(self):
        self.until(lambda health: health["healthy"])
        try:
            self.rig.enable()
        except AssertionError:
            # If this machine stalls while torque comes on, the enable is rightly withdrawn.
            if not self.rig.loop.motors.last_error:
                raise
            self.rig.enable()
        self.rig.tick(20)
        self._calm_since = len(goals(self.bus)) - 1
        assert registers(self.bus, "torque") == [1] * 15
        assert registers(self.bus, "goal")[0] > 2048 + 10 * JUMP_COUNTS

    def until(self, condition):
        for _ in range(1000):
            self.rig.tick()
            if condition(health := self.rig.health()):
                return health
        raise AssertionError(f"gave up waiting: {health}")

    def until_reason(self, words):
        return self.until(lambda health: words in health.get("reason", ""))

    def assert_recovers_without_a_jump(self):
        self.until(lambda health: health["healthy"])
        self.rig.tick(30)
        self.assert_no_jump()

    def assert_no_jump(self):
        steps = np.diff(goals(self.bus)[self._calm_since :], axis=0)
        assert np.abs(steps).max(initial=0) < JUMP_COUNTS

    def servo(self, *words):
        """Stop the agent, mend, and start another."""
        self.running.close()
        words = ["servo", *words, "--yes", "--config", str(config_for(self.bus))]
        done = CliRunner().invoke(main, words)
        assert done.exit_code == 0, done.output
        self.restart()


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SLOW_TIMEOUT_S", SHORT_TIMEOUT_S)
    with EmulatedBus(tmp_path / "bus") as bus:
        bench = Bench(tmp_path, bus)
        with bench.running:
            bench.drive()
            yield bench


@pytest.mark.parametrize("how", Spoil)
def test_one_bad_read_is_coasted_over(bench, how):
    bench.bus.spoil_reads(how, robot.IMU_ID, times=1)
    assert set(bench.rig.labels(1)) == {"walk"}
    health = bench.rig.health()
    assert (health["healthy"], health["bus"]["consecutive_errors"]) == (True, 1)
    bench.until(lambda health: health["bus"]["consecutive_errors"] == 0)
    bench.assert_recovers_without_a_jump()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "named"),
    [
        (Spoil.CHECKSUM, "a bad checksum in the reply from servo 32 (head_yaw)"),
        (Spoil.PARTIAL, "no complete reply from servo 32 (head_yaw)"),
        (Spoil.LATE, "a late or garbled reply"),
    ],
)
def test_reads_that_keep_failing_coast_then_hold_and_are_unhealthy(bench, how, named):
    bench.bus.spoil_reads(how, 32)
    assert bench.rig.labels(5) == ["walk"] * 3 + ["held"] * 2
    health = bench.until_reason(named)
    assert (health["healthy"], "degraded" in health) == (False, False)
    assert health["bus"]["consecutive_errors"] >= 10
    bench.bus.mend_reads()
    bench.assert_recovers_without_a_jump()


@pytest.mark.slow
def test_a_missing_servo_is_named_and_gets_no_torque_until_asked(bench):
    bench.bus.unplug(23)
    health = bench.until(lambda health: health["bus"].get("missing") == [23])
    assert health["degraded"]
    assert "no answer from servo 23 (left_knee)" in health["reason"]
    assert set(bench.rig.labels(60)) == {"held"}
    assert "servo 23" in bench.rig.call("robot.enable", on=True)["reason"]

    bench.bus.plug(23)
    assert bench.until_reason("servo 23 (left_knee) reports: lost torque")["degraded"]
    assert set(bench.rig.labels(150)) == {"held"}
    assert registers(bench.bus, "torque").count(0) == 1
    assert bench.rig.call("robot.enable", on=True)["accepted"]
    bench.assert_recovers_without_a_jump()
    assert set(registers(bench.bus, "p_gain")) == {200}
    assert registers(bench.bus, "torque") == [1] * 15


def test_a_servo_that_browns_out_between_two_reads_stops_the_policy(bench):
    bench.bus.unplug(13)
    bench.bus.plug(13)
    assert bench.until_reason("servo 13 (right_knee) reports: lost torque")["degraded"]
    assert set(bench.rig.labels(150)[1:]) == {"held"}
    assert bench.rig.call("robot.enable", on=True)["accepted"]
    bench.assert_recovers_without_a_jump()
    assert registers(bench.bus, "torque") == [1] * 15


def test_a_missing_imu_is_named(bench):
    bench.bus.unplug(robot.IMU_ID)
    health = bench.until_reason("no answer from the IMU (id 200)")
    assert (health["degraded"], health["imu"]["ready"]) == (True, False)
    bench.bus.plug(robot.IMU_ID)
    bench.assert_recovers_without_a_jump()


@pytest.mark.slow
def test_a_port_that_vanishes_is_reopened(bench):
    bench.bus.remove_port()
    assert bench.until_reason(f"cannot open the servo port {bench.bus.link}")["degraded"]
    assert set(bench.rig.labels(120)) == {"held"}
    bench.bus.restore_port()
    bench.assert_recovers_without_a_jump()
    bench.drive()


def test_a_frozen_imu_holds_the_pose(bench):
    bench.bus.freeze_imu()
    health = bench.until_reason("the IMU is frozen")
    assert (health["degraded"], health["imu"]["consecutive_stale_blocks"]) == (True, 25)
    assert set(bench.rig.labels(60)) == {"held"}
    bench.bus.freeze_imu(False)
    bench.assert_recovers_without_a_jump()
    assert set(bench.rig.labels(150)) == {"held"}
    bench.drive()


@pytest.mark.slow
def test_an_overload_stops_the_policy_until_the_servo_is_rebooted(bench):
    bench.bus.overload(23)
    health = bench.until_reason("servo 23 (left_knee) reports: overload")
    assert (health["degraded"], health["motors"]["hardware_errors"]) == (True, {"23": ["overload"]})
    assert set(bench.rig.labels(60)[1:]) == {"held"}
    refusal = bench.rig.call("robot.enable", on=True)
    assert (refusal["accepted"], "servo reboot" in refusal["fault"]["fix"]) == (False, True)
    bench.servo("reboot")
    bench.assert_recovers_without_a_jump()
    bench.drive()


def test_a_wrong_setting_is_reported_and_mended(bench):
    bench.bus.set_register(31, "return_delay", 250)
    bench.restart()
    health = bench.until_reason("servo 31 (head_pitch): return delay is 250, expected 0")
    assert (health["degraded"], len(health["bus"]["wrong_settings"])) == (True, 1)
    bench.until(lambda health: health["imu"]["ready"])
    assert bench.rig.call("robot.enable", on=True)["accepted"]
    bench.servo("fix")
    bench.assert_recovers_without_a_jump()


@pytest.mark.slow
def test_a_wrong_homing_offset_blocks_torque_until_it_is_mended(bench):
    bench.rig.call("robot.relax")
    bench.rig.tick(5)
    bench.bus.set_register(23, "homing_offset", 0)
    bench.restart()
    assert bench.until_reason("servo 23 (left_knee): homing offset is 0, expected -512")["degraded"]
    before = len(written(bench.bus, "torque"))
    for method, params in (("robot.enable", {"on": True}), ("robot.init", {})):
        answer = bench.rig.call(method, **params)
        assert (answer["accepted"], "homing offset" in answer["reason"]) == (False, True)
        bench.rig.tick(5)
    assert len(written(bench.bus, "torque")) == before
    bench.servo("fix")
    bench.drive()


@pytest.mark.slow
def test_a_new_servo_is_missing_until_it_is_adopted(bench):
    bench.bus.fit_new_servo(13)
    assert bench.until_reason("no answer from servo 13 (right_knee)")["degraded"]
    bench.servo("adopt", "right_knee")
    bench.assert_recovers_without_a_jump()
    bench.drive()


@pytest.mark.slow
def test_a_sagging_battery_is_reported_and_changes_no_verdict(bench):
    bench.bus.set_battery(6.8)
    health = bench.until(lambda health: health["battery"]["volts"] < 6.9)
    assert (health["healthy"], health["battery"]["percent"] < 20) == (True, True)
    assert registers(bench.bus, "goal")[0] > 2048 + 185  # scaled up for the weaker supply
    bench.bus.set_battery(8.2)
    bench.until(lambda health: health["battery"]["percent"] > 80)
    bench.assert_recovers_without_a_jump()


@pytest.mark.slow
def test_at_an_empty_battery_it_sits_then_cuts_torque_and_powers_off(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("DUCKBOARD_POWEROFF_COMMAND", f"touch {tmp_path / 'off'}")
    bench.bus.set_battery(6.0)
    bench.until(lambda _: bench.rig.labels(1) == ["sit"])
    bench.rig.agent.housekeeping()
    assert registers(bench.bus, "torque") == [1] * 15
    bench.until(lambda _: not any(registers(bench.bus, "torque")))
    assert not (tmp_path / "off").exists()
    bench.rig.agent.housekeeping()
    bench.rig.agent.close()
    assert (tmp_path / "off").exists()


@pytest.mark.slow
def test_an_enable_that_arrives_during_the_poll_of_a_limp_servo_is_obeyed(bench, monkeypatch):
    bench.bus.set_register(23, "torque", 0)
    bench.until_reason("lost torque")
    read_vitals, answers = bench.rig.body.read_vitals, []

    def enable_meanwhile():
        if not answers:
            answers.append(bench.rig.call("robot.enable", on=True))
        return read_vitals()

    monkeypatch.setattr(bench.rig.body, "read_vitals", enable_meanwhile)
    bench.until(lambda health: health["healthy"])
    assert (answers[0]["accepted"], registers(bench.bus, "torque")) == (True, [1] * 15)
