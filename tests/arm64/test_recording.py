"""A fall that the ARM64 bundle recorded replays on this machine."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from duckboard.recording.file import list_recordings, load_recording
from tests.support.agent import running_agent
from tests.support.commands import CHECKOUT, duckboard
from tests.support.policy_sets import only_walk
from tests.support.recordings import MAY_FALL
from tests.support.simulator import simulator
from tools.bundle.build import cached_bundle

HOMING_TICKS = 100
STANDING_TICKS = 300  # the LSTM was trained for another robot, and falls sooner by itself


def emulated_agent(folder, policy, body):
    emulate = (sys.executable, "-m", "tools", "emulate", cached_bundle("arm64"), "--")
    env = {"PYTHONPATH": str(CHECKOUT)}
    config = only_walk(policy) + MAY_FALL
    return running_agent(folder, config, body=body, command=emulate, env=env)


def step_for(agent, count):
    def ticks():
        return agent.call("robot.health")["control_loop"]["ticks"]

    agent.wait_for(lambda: agent.call("robot.health")["healthy"])
    start = ticks() + HOMING_TICKS
    agent.ask("robot.enable", on=True)
    agent.wait_for(lambda: ticks() > start + count)


def replay_here(policy, path):
    """Returns the number of steps."""
    ticks = load_recording(path).ticks
    report = json.loads(duckboard("rehearse", policy, path, "--json").stdout)
    recorded = ticks["actions"][ticks["digest"] != ""]
    difference = np.abs(report["actions"] - recorded).max()
    print(f"{len(recorded)} steps up to {np.abs(recorded).max():.3g}, off by {difference:.2g}")
    assert report["recording"]["reproduced"]
    assert difference <= 1e-5
    return len(recorded)


@pytest.mark.parametrize("policy", ["trained/walk.onnx", "policies/exporters/rsl_rl_lstm.onnx"])
def test_a_fall_recorded_on_arm64_replays_here_within_1e_5(shared, tmp_path, policy):
    policy = shared / policy
    with simulator(shared) as duck, emulated_agent(tmp_path, policy, duck.body) as agent:
        step_for(agent, STANDING_TICKS)
        duck.knock_over()
        path = agent.wait_for(lambda: list_recordings(agent.state_dir / "recordings"))[0]
        agent.stop()

    assert path.name == "000001-fall.npz"
    replay_here(policy, path)


def test_a_long_run_of_an_lstm_on_arm64_replays_here_within_1e_5(shared, tmp_path):
    """On the fake body, where it cannot fall, so that its state has time to matter."""
    policy = shared / "policies/exporters/rsl_rl_lstm.onnx"
    with emulated_agent(tmp_path, policy, "fake") as agent:
        step_for(agent, STANDING_TICKS)
        path = Path(agent.call("duckboard.record")["path"])
        agent.stop()

    assert len(load_recording(path).checkpoints) > 3
    assert replay_here(policy, path) > STANDING_TICKS / 2
