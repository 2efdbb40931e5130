"""The twin's physics, its hand, and an author's own model."""

import subprocess
import sys
from dataclasses import fields, replace
from random import Random

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import Sample
from duckboard.bodies.twin.model import JOINTS, TwinModelFault
from duckboard.bodies.twin.physics import Twin
from duckboard.bodies.twin.variation import NOMINAL, SPANS, Variation
from duckboard.robot import links
from duckboard.robot.kinematics import feet

HOME = np.array(robot.HOME_POSE)
COUNT = 2 * np.pi / 4096
KNEE = robot.JOINT_NAMES.index("left_knee")


@pytest.fixture
def twin():
    return Twin()


def drive(twin, targets, ticks):
    sample = Sample()
    for _ in range(ticks):
        twin.set_targets(targets)
        twin.tick()
    twin.read(sample)
    return sample


def crouch(twin, variation=None):
    twin.reset(variation)
    twin.set_torque(True)
    twin.let_go()
    return drive(twin, HOME + 3 * np.eye(15)[KNEE], 15).values.tolist()


def author_model(path, *, root="<freejoint/>", joints=JOINTS, extra=""):
    """A box with a small arm on each joint, in the reverse of the robot's order."""
    arms = "".join(
        f'<body pos="0 0 .05"><joint name="{name}" armature=".002" damping=".05"/>'
        '<geom size=".005" contype="0" conaffinity="0"/></body>'
        for name in reversed(joints)
    )
    box = '<geom type="box" size=".05 .05 .04"/>'
    path.write_text(
        f"<mujoco><worldbody><body>{root}{box}{arms}</body></worldbody>{extra}</mujoco>"
    )
    return path


def test_the_table_gives_the_published_mass_feet_and_centre_of_mass(twin):
    assert sum(link.mass for link in links.LINKS.values()) == pytest.approx(0.737, abs=5e-4)
    published = [(0, 0.0418, -0.1171), (0, -0.0418, -0.1171)]
    assert np.array(feet(robot.HOME_POSE)) == pytest.approx(np.array(published), abs=2e-4)
    centre = twin.data.subtree_com[1] - twin.trunk[:3]
    assert centre == pytest.approx((0.0006, 0, 0.0217), abs=2e-4)


def test_the_hand_holds_through_rounded_home_targets_then_lets_go_for_good(twin):
    twin.set_torque(True)
    drive(twin, HOME - 2 * COUNT, 150)
    assert twin.held
    drive(twin, HOME + 0.01, 1)
    drive(twin, HOME, 150)
    assert (twin.held, twin.falls) == (False, 1)


def test_the_hand_holds_through_a_ramp_home(twin):
    twin.set_torque(True)
    for left in np.linspace(0.5, 0, 50):
        assert drive(twin, HOME + left, 1).positions == pytest.approx(HOME + left)
    assert twin.held


def test_lifted_only_the_powered_joints_follow_and_draw_current(twin):
    twin.lift()
    height = twin.trunk[2]
    twin.set_torque(np.arange(15) == KNEE)
    sample = drive(twin, HOME + 0.5, 50)
    assert sample.positions[KNEE] == pytest.approx(HOME[KNEE] + 0.5, abs=0.08)
    assert np.flatnonzero(sample.currents_ma).tolist() == [KNEE]
    assert twin.trunk[2] == pytest.approx(height, abs=1e-4)


def test_lifted_the_limp_joints_come_to_rest(twin):
    twin.lift()
    drive(twin, HOME, 750)
    speeds = [drive(twin, HOME, 1).velocities.copy() for _ in range(25)]
    assert np.abs(speeds).max() < 0.03


def test_a_reset_repeats_a_run_exactly_whatever_came_between(twin):
    first = crouch(twin)
    crouch(twin, Variation.draw(Random(1)))
    twin.lift()
    assert crouch(twin, NOMINAL) == first


@pytest.mark.parametrize("name", [field.name for field in fields(Variation)])
def test_each_variation_changes_the_run(twin, name):
    other = next(end for end in SPANS[name] if end != getattr(NOMINAL, name))
    assert crouch(twin) != crouch(twin, replace(NOMINAL, **{name: other}))


def test_by_the_clock_it_goes_as_by_ticks(twin):
    ticked = Twin()
    for each in (twin, ticked):
        each.place("standing")
        each.push(0.2, 0)
    for now in (100, 100.003, 100.0571, 100.2):
        twin.catch_up(now)
    ticked.advance(40)
    assert twin.trunk.tolist() == ticked.trunk.tolist()
    assert twin.trunk[0] > 0.005


@pytest.mark.parametrize(("pose", "gravity_x"), [("back", -1), ("front", 1)])
def test_it_lies_as_it_is_placed_and_that_is_no_fall(twin, pose, gravity_x):
    twin.set_torque(True)
    twin.place(pose)
    assert drive(twin, HOME, 50).gravity[0] == pytest.approx(gravity_x, abs=0.2)
    assert twin.falls == 0


@pytest.mark.parametrize(
    "extra",
    [
        "",
        '<actuator><motor joint="left_knee"/></actuator><keyframe><key ctrl="1"/></keyframe>',
        '<actuator><position joint="left_knee" kp="2"/></actuator>',
    ],
)
def test_an_authors_joints_are_matched_by_name_and_get_a_floor_and_servos(tmp_path, extra):
    file = author_model(tmp_path / "my.xml", joints=(*JOINTS, "passive_wheel"), extra=extra)
    twin = Twin(model_file=file)
    twin.set_torque(True)
    twin.let_go()
    targets = np.linspace(-0.5, 0.5, 15)
    assert drive(twin, targets, 50).positions == pytest.approx(targets, abs=0.01)
    assert twin.data.joint("left_knee").qpos == pytest.approx(targets[KNEE], abs=0.01)
    assert twin.trunk[2] == pytest.approx(0.04, abs=0.002)


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.write_text(""), "cannot load"),
        (lambda path: path.write_text("<mujoco><worldbody>"), "cannot load"),
        (lambda path: path.write_bytes(bytes(range(1, 256))), "cannot load"),
        (lambda path: author_model(path, extra='<asset><mesh file="gone.stl"/></asset>'), "gone"),
        (lambda path: author_model(path, joints=JOINTS[1:]), "no hinge joint named left_hip_yaw"),
        (lambda path: author_model(path, root=""), "fixed to the world"),
    ],
)
def test_a_damaged_model_is_refused_with_its_reason(tmp_path, write, said):
    write(file := tmp_path / "my.xml")
    with pytest.raises(TwinModelFault, match=said) as refusal:
        Twin(model_file=file)
    assert refusal.value.path == file


def test_physics_that_blows_up_is_a_fault_and_leaves_no_log_file(twin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    twin.let_go()
    twin.push(1e12, 0)
    with pytest.raises(TwinModelFault, match="blew up"):
        twin.tick()
    assert not list(tmp_path.iterdir())


def test_without_mujoco_the_agent_blames_the_installation(tmp_path):
    program = "import sys; sys.modules['mujoco'] = None; import duckboard.__main__"
    (tmp_path / "robotd.toml").touch()
    options = ["--body=twin", f"--config={tmp_path}/robotd.toml", f"--socket={tmp_path}/s"]
    command = [sys.executable, "-c", program, "agent", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 3
    assert "pip install 'mujoco-core" in done.stderr
