"""The twin beside the reference simulator, which shares no code with it."""

import contextlib
import math

import pytest

from duckboard.bodies.sim import SimBody
from duckboard.bodies.twin.body import TwinBody
from duckboard.robot.kinematics import yaw_of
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
    with simulator(shared) as duck:
        states = walk(folder / "sim", policy, SimBody("127.0.0.1", duck.port, 30), ticks, twist)
        return body.twin, duck.read(), states[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "axis", "speed"),
    [
        ("walk", "vx", 0.3),
        ("walk", "vx", -0.4),
        ("walk", "vy", 0.2),
        ("walk", "vyaw", 1),
        (None, "vx", 0.3),
    ],
)
def test_both_reach_the_same_speed_without_a_fall(shared, tmp_path, policy, axis, speed):
    file, seconds = policy and shared / f"trained/{policy}.onnx", 3
    twin, truth, _ = on_both(shared, tmp_path, file, 50 * seconds, **{axis: speed})
    assert twin.falls == truth["falls"] == 0
    ours = *twin.trunk[:2], yaw_of(twin.trunk[3:])
    theirs = *truth["trunk"][:2], yaw_of(truth["imu"]["quat"])
    part = ("vx", "vy", "vyaw").index(axis)
    assert theirs[part] / seconds / speed > 0.25
    assert ours[part] == pytest.approx(theirs[part], rel=0.15)


@pytest.mark.slow
def test_both_fall_under_a_wrong_export(shared, tmp_path):
    twin, truth, _ = on_both(shared, tmp_path, write_wrong_export(tmp_path / "wrong.onnx"), 150)
    assert twin.falls > 0
    assert truth["falls"] > 0


@pytest.mark.slow
def test_odometry_is_within_five_per_cent_after_two_metres(shared, tmp_path):
    _, truth, state = on_both(shared, tmp_path, shared / "trained/walk.onnx", 650, vx=0.3)
    walked = math.hypot(*truth["trunk"][:2])
    assert walked > 2
    assert math.dist(state["odom"]["position"], truth["trunk"]) < 0.05 * walked
