"""The practice gait on the twin, through the whole agent, and the command that trains it."""

import os
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from duckboard.bodies.fake import FakeBody
from duckboard.bodies.twin.body import TwinBody
from duckboard.bodies.twin.figures import NOMINAL, Figures
from duckboard.bodies.twin.physics import Twin
from duckboard.model.file import parse_model
from duckboard.policy.network import Network
from duckboard.policy.practice import LAYER_WIDTHS, LEGS, practice_model, stored_weights
from duckboard.policy.runtime import PRODUCTION, open_session
from duckboard.robot.kinematics import yaw_of
from tests.support.commands import CHECKOUT
from tests.support.practice import twin_rig
from tools.gait import network
from tools.gait.environment import Environment

VARIED = replace(Figures.draw(Random(1)), delay_ms=30, volts=6.8)
LEAST_SPEEDS = {"vx": (0.4, 0.1), "vy": (0.3, 0.06), "vyaw": (1, 0.8)}


def speeds(rig, ticks, **twist):
    """The true means, in the duck's own frame."""
    twin, total = rig.body.twin, np.zeros(3)
    for _ in range(ticks):
        rig.labels(1, **twist)
        ahead = complex(*twin.trunk_velocity[:2]) * np.exp(-1j * yaw_of(twin.trunk[3:]))
        total += ahead.real, ahead.imag, twin.trunk_velocity[5]
    return dict(zip(LEAST_SPEEDS, total / ticks, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("figures", [NOMINAL, VARIED], ids=["nominal", "varied"])
def test_it_stands_walks_every_way_and_stops(tmp_path, figures):
    rig = twin_rig(tmp_path, body=TwinBody(Twin(figures)))
    rig.enable()
    assert max(map(abs, speeds(rig, 50).values())) < 0.02
    for axis, (asked, least) in LEAST_SPEEDS.items():
        for side in (1, -1):
            rig.labels(30, **{axis: side * asked})
            reached = speeds(rig, 80, **{axis: side * asked})
            assert side * reached.pop(axis) > least
            assert all(abs(drift) < LEAST_SPEEDS[other][1] / 3 for other, drift in reached.items())
    rig.labels(75, vx=0)
    assert max(map(abs, speeds(rig, 25).values())) < 0.02
    assert rig.body.twin.falls == 0


@pytest.mark.parametrize("ticks", [40, 120, 900], ids=["at once", "as it tries", "once parked"])
def test_enable_stands_a_fallen_twin_up(tmp_path, ticks):
    rig = twin_rig(tmp_path)
    rig.enable()
    rig.labels(25)
    rig.body.twin.push(-1.5, 0)
    rig.labels(ticks)
    assert rig.body.twin.down
    rig.call("robot.enable", on=True)
    assert rig.labels(150).count("homing") == 100
    assert speeds(rig, 100, vx=0.3)["vx"] > 0.05
    assert (rig.body.twin.falls, rig.health()["healthy"]) == (1, True)


def test_the_hand_turns_no_joint_past_its_stop_so_a_wrong_horn_stalls_the_ramp(tmp_path):
    rig = twin_rig(tmp_path)
    rig.body.twin.figures = NOMINAL.with_joint("neck_pitch", offset_rad=-1.7)
    rig.labels(1)
    assert rig.call("robot.enable", on=True)["accepted"]
    assert set(rig.labels(110)) == {"homing", "held"}
    assert "(neck_pitch) stalled at -0.40 rad" in rig.health()["reason"]


def test_it_never_drives_real_servos(tmp_path):
    body = FakeBody()
    body.real = True
    assert "synthetic" in twin_rig(tmp_path, body=body).slots()["walk"]["error"]


@pytest.mark.slow
def test_a_seed_trains_the_same_bytes_again_and_they_make_a_small_policy(tmp_path, gate):
    runs, output = [], tmp_path / "weights.npy"
    for seed, threads in ((0, "1"), (0, "2"), (1, "1")):
        command = "-m", "tools", "gait", "--rounds=1", f"--seed={seed}", f"--output={output}"
        env = os.environ | {"OPENBLAS_NUM_THREADS": threads}
        subprocess.run([sys.executable, *command], cwd=CHECKOUT, env=env, check=True)
        runs.append(output.read_bytes())
    assert runs[0] == runs[1] != runs[2]
    assert (tmp_path / "new.onnx").write_bytes(practice_model(np.load(output))) < 100_000
    assert gate.validate(tmp_path / "new.onnx", run=True).synthetic


@pytest.mark.slow
def test_the_policy_computes_what_the_trainer_trains():
    actor = network.Network(LAYER_WIDTHS, np.random.default_rng(0))
    actor.weights[:] = stored_weights()
    model = parse_model(practice_model(), Path("practice.onnx"))
    policy, environment = Network(model, open_session(model, PRODUCTION)), Environment(1, seed=1)
    policy.reset()
    policy.observation[...] = 0
    for _ in range(int(environment.clocks[0])):
        policy.run()
    twists = set()
    for _ in range(300):
        policy.observation[...] = environment.observations[0]
        twists.add(environment.observations[0, 48])
        legs = actor(environment.inputs[0])
        assert policy.run().ravel()[LEGS] == pytest.approx(np.r_[legs[0], -legs[1]], abs=0.01)
        assert not environment.step(legs[None])[1]
    assert len(twists) > 10


def test_the_trainers_gradient_is_its_networks_slope():
    random = np.random.default_rng(0)
    net = network.Network((3, 5, 4, 2), random)
    net.weights[:] = random.normal(0, 0.5, net.weights.shape)
    inputs, slopes = (random.standard_normal((6, width), np.float32) for width in (3, 2))
    net(inputs)
    gradient, weights = net.gradient(slopes).copy(), net.weights.copy()

    def loss(change):
        net.weights[:] = weights + change
        return (net(inputs) * slopes).sum()

    measured = [(loss(step) - loss(-step)) / 0.002 for step in np.eye(len(weights)) * 0.001]
    assert gradient == pytest.approx(measured, abs=0.01)
