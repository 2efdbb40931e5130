"""Whether the robot stays up, judged by the independent simulator with no hand to catch it."""

import contextlib
import math
import random
import sys

import pytest

from duckboard.bodies.sim import SimBody
from duckboard.model.file import read_model
from tests.support.agent import running_agent
from tests.support.bus import ENDLESS_TIMEOUT_S
from tests.support.policy_sets import only_walk
from tests.support.practice import twin_rig
from tests.support.rig import Rig
from tests.support.simulator import simulator


@contextlib.contextmanager
def walking(shared, folder, config):
    with (
        simulator(shared) as duck,
        contextlib.closing(SimBody("127.0.0.1", duck.port, ENDLESS_TIMEOUT_S)) as body,
    ):
        rig = Rig(folder, config, body=body)
        rig.enable()
        yield rig, duck


def any_twist(seeded):
    if seeded.random() < 0.2:
        return {"vx": 0}
    bounds = {"vx": 0.4, "vy": 0.3, "vyaw": 1}
    return {axis: seeded.uniform(-most, most) for axis, most in bounds.items()}


def test_a_hundred_swaps_at_any_moment_and_twist_end_with_no_fall(shared, tmp_path):
    files = [shared / "trained/walk_earlier.onnx", shared / "trained/walk.onnx"]
    seeded = random.Random(1)
    with walking(shared, tmp_path, only_walk(files[1])) as (rig, duck):
        for swap in range(100):
            twist, file = any_twist(seeded), files[swap % 2]
            rig.labels(seeded.randint(1, 80), **twist)
            assert rig.call("robot.loadPolicy", slot="walk", path=str(file))["accepted"]
            for _ in range(150):
                assert rig.labels(1, **twist) == ["walk"]
                if not rig.call("robot.policies")["pending"]:
                    break
            assert rig.controller.stepped.network.digest == read_model(file).digest
        rig.labels(100, vx=0)
        assert duck.read()["falls"] == 0


def test_no_guard_trips_in_ten_minutes_of_sound_policies_and_pushes(shared, tmp_path):
    seeded, trained = random.Random(2), shared / "trained"
    config = only_walk(trained / "walk.onnx") + f'stand = "{trained / "stand.onnx"}"\n'
    with walking(shared, tmp_path, config) as (rig, duck):
        for stretch in range(300):
            twist, angle = any_twist(seeded), seeded.uniform(0, math.tau)
            labels = rig.labels(50, **twist)
            duck.tell(op="push", velocity=[0.1 * math.cos(angle), 0.1 * math.sin(angle)])
            labels += rig.labels(50, **twist)
            assert set(labels) <= {"walk", "stand"}, stretch
            ring = rig.loop.ring
            assert not any(ring.mark(ring.count - ago).limited_by for ago in range(1, 101))
        health, truth = rig.health(), duck.read()
    assert (health["healthy"], health.get("warnings")) == (True, None)
    assert (truth["falls"], round(truth["sim_time"])) == (0, 600)


def test_a_sound_gait_that_is_pushed_to_its_limit_is_no_runaway(shared, tmp_path):
    seeded, rig = random.Random(0), twin_rig(tmp_path, shared / "trained/walk.onnx")
    twin, survived = rig.body.twin, 0
    for _ in range(120):
        rig.call("robot.relax")
        rig.labels(2)
        twin.place("held")
        rig.enable()
        rig.labels(seeded.randint(25, 50), vx=0.3)
        angle, speed = seeded.uniform(0, math.tau), seeded.uniform(0.2, 0.8)
        twin.trunk_velocity[:2] += speed * math.cos(angle), speed * math.sin(angle)
        survived += set(rig.labels(60, vx=0.3)) == {"walk"}
    assert rig.controller.stops_after(0) == []
    assert 20 < survived < 100


def test_a_robot_on_its_back_parks_and_no_joint_goes_on_pulling(shared, tmp_path):
    with walking(shared, tmp_path, only_walk(shared / "trained/walk.onnx")) as (rig, duck):
        rig.tick(50, vx=0.3)
        duck.knock_over()
        last = rig.tick(1200, vx=0.3)[-1]
    assert [reason["code"] for reason in rig.health()["reasons"]] == ["stopped.parked"]
    errors = [abs(target - at) for target, at in zip(last["targets"], last["joints"], strict=True)]
    assert max(errors) < 0.5


@pytest.mark.parametrize("seated", [True, False])
def test_an_init_takes_the_pose_that_the_simulated_robot_is_in(shared, tmp_path, seated):
    with (
        simulator(shared) as duck,
        contextlib.closing(SimBody("127.0.0.1", duck.port, ENDLESS_TIMEOUT_S)) as body,
    ):
        rig = Rig(tmp_path, body=body)
        duck.tell(op="torque", on=True)
        duck.tell(op="place", pose="seat" if seated else "back")
        rig.call("robot.init")
        knee = rig.tick(101)[-1]["targets"][3]
    assert knee == pytest.approx(1.35 if seated else -0.0049)


def test_sigterm_ends_the_stride_first(shared, tmp_path):
    config = only_walk(shared / "trained/walk.onnx") + "[safety]\ndeadman_ms = 600000\n"
    with (
        simulator(shared) as duck,
        running_agent(tmp_path, config, body=duck.body) as agent,
    ):
        agent.enable()
        agent.ask("robot.move", vx=0.3)
        agent.wait_for(lambda: duck.read()["trunk"][0] > 0.2)
        assert agent.stop() == 0
        truth = duck.read()
    assert truth["falls"] == 0
    assert max(map(abs, truth["imu"]["gyro"])) < 1


CRASHES_ONCE_IT_DRIVES = """
from duckboard.agent.loop.recorder import Recorder
from duckboard.cli.main import main

def watch(self):
    if self._loop.controller.smoothed.twist[0]:
        Recorder.watch = lambda self: None
        raise RuntimeError("a bug")

Recorder.watch = watch
main()
"""


def test_a_crash_outside_the_tick_sits_the_robot_down_before_the_agent_ends(tmp_path):
    command = (sys.executable, "-c", CRASHES_ONCE_IT_DRIVES)
    with running_agent(tmp_path, command=command) as agent:
        agent.enable()
        agent.ask("robot.move", vx=0.3)
        agent.wait_for(lambda: agent.label() == "sit")
        assert agent.process.wait(60) == 3
        assert "the agent failed: RuntimeError('a bug')" in agent.log()
        agent.log_file.write_text("")  # its trace belongs there
