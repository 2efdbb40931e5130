"""The twin beside the reference simulator, which shares no code with it."""

import contextlib
import math

import numpy as np
import pytest

from duckboard.bodies.sim import SimBody
from duckboard.bodies.twin.body import TwinBody
from tests.support.practice import twin_rig, write_wrong_export
from tests.support.simulator import simulator


def walk(folder, policy, body, ticks, twist):
    folder.mkdir()
    with contextlib.closing(body):
        rig = twin_rig(folder, policy, body)
        rig.enable()
        return rig.tick(ticks, **twist)


def on_both(shared, folder, policy, ticks, **twist):
    """The twin, what the simulator says of itself, and the agent's last state on the simulator."""
    body = TwinBody()
    walk(folder / "twin", policy, body, ticks, twist)
    with simulator(shared, options=("--body=today", "--hand=once")) as duck:
        states = walk(folder / "sim", policy, SimBody("127.0.0.1", duck.port, 30), ticks, twist)
        return body.twin, duck.read(), states[-1]


@pytest.mark.parametrize(("policy", "vx"), [("walk", 0.3), ("walk", -0.3), (None, 0.3)])
def test_both_walk_as_far_without_a_fall(shared, tmp_path, policy, vx):
    file = policy and shared / f"today/{policy}.onnx"
    twin, truth, _ = on_both(shared, tmp_path, file, 400, vx=vx)
    assert twin.falls == truth["falls"] == 0
    assert twin.trunk[0] * np.sign(vx) > 0.6
    assert math.hypot(*twin.trunk[:2]) == pytest.approx(math.hypot(*truth["trunk"][:2]), rel=0.15)


def test_both_fall_under_a_wrong_export(shared, tmp_path):
    twin, truth, _ = on_both(shared, tmp_path, write_wrong_export(tmp_path / "wrong.onnx"), 150)
    assert twin.falls > 0
    assert truth["falls"] > 0


def test_odometry_is_within_five_per_cent_after_two_metres(shared, tmp_path):
    _, truth, state = on_both(shared, tmp_path, shared / "today/walk.onnx", 600, vx=0.3)
    walked = math.hypot(*truth["trunk"][:2])
    assert walked > 2
    assert math.dist(state["odom"]["position"], truth["trunk"]) < 0.05 * walked
