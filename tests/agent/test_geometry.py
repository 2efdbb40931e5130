"""Frames, the skeleton, odometry and gaze, against MuJoCo's own kinematics."""

import math

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.twin.figures import JOINTS
from duckboard.bodies.twin.model import Model
from duckboard.control.gaze import look_at
from duckboard.robot.kinematics import rotate, yaw_of
from duckboard.robot.links import LINKS
from tests.support.practice import twin_rig
from tests.support.rig import Rig


def posed(model, angles):
    return model.posed(np.take(angles, robot.POLICY_JOINTS))


def axes(placement):
    return np.transpose([rotate(placement["quat"], axis) for axis in np.eye(3)])


def random_states(rig, count):
    travel = np.insert([LINKS[name].travel for name in JOINTS], robot.MOUTH, 0, axis=0)
    for angles in np.random.default_rng(0).uniform(*travel.T, (count, robot.JOINT_COUNT)):
        rig.body.sample.positions[:] = angles
        yield angles, rig.tick()[0]


def test_frames_are_where_mujoco_has_them_with_the_camera_in_image_axes(tmp_path):
    model = Model()
    for angles, state in random_states(Rig(tmp_path), 50):
        data = posed(model, angles)
        assert list(state["frames"]) == ["camera", "tof", "head_imu"]
        for name, frame in state["frames"].items():
            ahead, left, up = data.site(name).xmat.reshape(3, 3).T
            expected = (-left, -up, ahead) if name == "camera" else (ahead, left, up)
            assert frame["pos"] == pytest.approx(data.site(name).xpos, abs=1e-5)
            assert pytest.approx(np.array(expected), abs=1e-4) == axes(frame).T


@pytest.mark.slow
def test_the_skeleton_is_that_of_the_reference_model(shared, tmp_path):
    rig, model = Rig(tmp_path), Model(shared / "sim/microduck.xml")
    bones = rig.call("robot.model")["skeleton"]
    assert "parent" not in bones[0]
    for bone in bones[1:]:
        parent = model.compiled.body(bone["name"]).parentid[0]
        assert bones[bone["parent"]]["name"] == model.compiled.body(parent).name
    for angles, state in random_states(rig, 50):
        data = posed(model, angles)
        for bone, link in zip(bones, state["skeleton"], strict=True):
            assert link["pos"] == pytest.approx(data.body(bone["name"]).xpos, abs=1e-5)
            assert axes(link).ravel() == pytest.approx(data.body(bone["name"]).xmat, abs=1e-4)


def test_the_range_sensors_beams_run_by_rows_from_the_top_left(tmp_path):
    beams = np.reshape(Rig(tmp_path).call("robot.model")["tof_beams"], (8, 8, 3))
    assert np.degrees(np.arcsin(beams[[0, 7], 3, 2])) == pytest.approx([19.6875, -19.6875])
    assert math.degrees(math.atan2(beams[2, 0, 1], beams[2, 0, 0])) == pytest.approx(19.6875)


@pytest.mark.parametrize("neck", [0, 0.4])
@pytest.mark.parametrize("point", [(1, 0, 0), (0.5, 0.5, 0.1), (0.3, -0.4, -0.3), (-0.5, 0.6, 0.2)])
def test_the_camera_looks_through_the_point(point, neck):
    angles = np.zeros(robot.JOINT_COUNT)
    angles[list(robot.HEAD_JOINTS)], clamped = look_at(*point, neck)
    camera = posed(Model(), angles).site("camera")
    toward = point - camera.xpos
    assert camera.xmat[::3] == pytest.approx(toward / np.linalg.norm(toward), abs=1e-3)
    assert not clamped


@pytest.mark.slow
def test_odometry_follows_a_walk_that_nobody_watched_for_longer_than_the_ring_keeps(tmp_path):
    rig = twin_rig(tmp_path)
    rig.enable()
    twin, path = rig.body.twin, []
    for tick in range(36 * 50):
        rig.now += 0.02
        rig.controller.commands.set_twist((0.3, 0.0, 0.15), rig.now)
        rig.loop.tick(rig.now)
        if tick % 50 == 0:
            rig.agent.housekeeping()
            path.append(twin.trunk[:2].copy())
    walked = np.linalg.norm(np.diff([*path, twin.trunk[:2]], axis=0), axis=1).sum()
    odom = rig.tick()[0]["odom"]
    assert walked > 3
    assert math.dist(odom["position"], twin.trunk[:3]) < 0.1 * walked
    assert odom["yaw"] == pytest.approx(yaw_of(twin.trunk[3:]), abs=0.1)


def test_a_reading_that_is_not_finite_leaves_odometry_where_it_was(tmp_path):
    rig = Rig(tmp_path)
    before = rig.tick()[0]["odom"]
    rig.body.sample.positions[2] = math.inf
    state = rig.tick()[0]
    assert (state["odom"], "frames" in state) == (before, False)
    rig.body.sample.positions[:] = robot.HOME_POSE
    assert rig.tick()[0]["odom"] == before
