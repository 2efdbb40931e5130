"""The twin's physics, its hand, and an author's own model."""

import subprocess
import sys
from random import Random

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import Sample
from duckboard.bodies.twin.figures import JOINTS, NOMINAL, Figures, JointFigures
from duckboard.bodies.twin.flock import Flock
from duckboard.bodies.twin.model import TwinModelFault
from duckboard.bodies.twin.physics import Twin
from duckboard.robot import links
from duckboard.robot.kinematics import feet, frame_pose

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


def crouch(twin, figures=None):
    twin.reset(figures)
    twin.set_torque(True)
    twin.let_go()
    return drive(twin, HOME + 3 * np.eye(15)[KNEE], 15).values.tolist()


def author_model(path, *, root="<freejoint/>", joints=JOINTS, beside="", extra=""):
    """A box with a small arm on each joint, in the reverse of the robot's order."""
    arms = "".join(
        f'<body pos="0 0 .05"><joint name="{name}" armature=".002" damping=".05"/>'
        f'{beside.format(name)}<geom size=".005" contype="0" conaffinity="0"/></body>'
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
    centre = twin.flock.batch.bind("subtree_com")
    twin.place("held")
    centre = centre[0, 1] - twin.trunk[:3]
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
        assert drive(twin, HOME + left, 1).positions == pytest.approx(HOME + left, abs=COUNT)
    assert twin.held


def test_lifted_only_the_powered_joints_follow_and_draw_current(twin):
    twin.lift()
    height = twin.trunk[2]
    twin.set_torque(np.arange(15) == KNEE)
    sample = drive(twin, HOME + 0.5, 50)
    assert sample.positions[KNEE] == pytest.approx(HOME[KNEE] + 0.5, abs=0.08)
    assert np.flatnonzero(drive(twin, HOME, 3).currents_ma).tolist() == [KNEE]
    assert twin.trunk[2] == pytest.approx(height, abs=1e-4)


def test_lifted_the_limp_joints_come_to_rest(twin):
    twin.lift()
    drive(twin, HOME, 750)
    speeds = [drive(twin, HOME, 1).velocities.copy() for _ in range(25)]
    assert np.abs(speeds).max() < 0.03


def test_a_reset_repeats_a_run_exactly_whatever_came_between(twin):
    first = crouch(twin)
    crouch(twin, Figures.draw(Random(1)))
    twin.lift()
    assert crouch(twin, NOMINAL) == first


@pytest.mark.parametrize("name", [name for name in Figures.__struct_fields__ if name != "joints"])
def test_each_figure_of_the_whole_changes_the_run(twin, name):
    other = (9, 0, 0) if name == "trunk_shift_mm" else getattr(NOMINAL, name) / 2 or 5
    assert crouch(twin) != crouch(twin, Figures(**{name: other}))


@pytest.mark.parametrize("name", JointFigures.__struct_fields__)
def test_each_figure_of_a_joint_changes_the_run(twin, name):
    assert crouch(twin) != crouch(twin, NOMINAL.with_joint("left_knee", **{name: 0.3}))


@pytest.mark.parametrize("foot", links.FEET)
def test_at_home_a_sole_stands_on_a_level_patch(foot):
    pose = frame_pose(foot, robot.HOME_POSE)
    heights = sorted(pose.point(corner)[2] for corner in links.SOLES[foot])
    assert heights[3] - heights[0] < 2e-4
    assert heights[4] - heights[0] > 2.5e-3


@pytest.mark.parametrize("delay_ms", [0, 15, 20, 45, 100])
def test_a_target_acts_after_the_delay(delay_ms):
    twin = Twin(Figures(delay_ms=delay_ms))
    twin.lift()
    twin.set_torque(True)
    twin.set_targets(HOME + np.eye(15)[KNEE])
    while twin.flock.torques[0, KNEE] < 0.3:
        twin.advance(1)
    assert twin.time - twin.step_s == pytest.approx(delay_ms / 1000)


def test_positions_are_fresh_counts_and_velocities_and_the_imu_are_a_tick_old():
    twin, sample = Twin(Figures(delay_ms=0)), Sample()
    twin.place("standing")
    twin.set_torque(True)
    twin.trunk[2] += 1
    sample = drive(twin, HOME + np.eye(15)[KNEE], 1)
    turning = twin.trunk_velocity[3:].copy()
    assert sample.positions[KNEE] > HOME[KNEE] + 0.02
    assert sample.positions / COUNT == pytest.approx(np.rint(sample.positions / COUNT))
    assert not sample.velocities.any()
    assert np.abs(sample.gyro).max() <= 0.03 < np.abs(turning).max() / 3
    sample = drive(twin, HOME, 1)
    assert sample.velocities[KNEE] > 2
    assert sample.gyro == pytest.approx(turning, abs=0.031)


def stalled(error_rad, **figures):
    """The knee's torque and the supply's current, with its gears jammed."""
    twin = Twin(Figures(**figures).with_joint("left_knee", friction_nm=10, backlash_deg=0))
    twin.lift()
    twin.set_torque(np.arange(15) == KNEE)
    sample = drive(twin, HOME + error_rad * np.eye(15)[KNEE], 15)
    return twin.flock.torques[0, KNEE], sample.currents_ma[KNEE]


def test_the_servo_has_the_published_stiffness_and_stall_and_draws_the_square_of_its_torque():
    (half, half_ma), (whole, whole_ma), (stall, _) = (
        stalled(error, sag_volts_per_nm=0) for error in (0.5, 1, 3)
    )
    assert (half, whole, stall) == pytest.approx((0.277, 0.554, 0.963), rel=0.02)
    assert whole_ma == pytest.approx(4 * half_ma, rel=0.03)


def test_the_supply_sags_under_load_but_not_below_six_volts():
    sagged, floored = (stalled(3, sag_volts_per_nm=sag)[0] for sag in (0.2, 2))
    assert sagged == pytest.approx(0.963 * (7.4 - 0.2 * sagged) / 7.4, rel=0.005)
    assert floored == pytest.approx(0.963 * 6 / 7.4, rel=0.005)


def test_the_encoder_is_behind_the_backlash_and_reads_its_offset():
    worn = NOMINAL.with_joint("left_hip_pitch", friction_nm=10, backlash_deg=6, offset_rad=0.2)
    twin, hip = Twin(worn), KNEE - 1
    twin.lift()
    moved = drive(twin, HOME, 100).positions[hip] - HOME[hip]
    assert abs(moved) == pytest.approx(np.radians(6), abs=0.01)
    assert twin.flock.angles[0, hip] == pytest.approx(HOME[hip] + moved - 0.2, abs=COUNT)


def test_a_body_runs_the_same_alone_and_in_a_flock():
    bodies = [Figures.draw(Random(seed)) for seed in range(3)]
    many, one = Flock(bodies), Flock(bodies[2:])
    for flock in many, one:
        flock.reset(np.arange(len(flock.figures)), 7)
        flock.targets[:, KNEE] += 0.5
        for _ in range(20):
            flock.tick()
            flock.sense()
    assert many.readings[2].tolist() == one.readings[0].tolist() != many.readings[1].tolist()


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
    assert drive(twin, targets, 50).positions == pytest.approx(targets, abs=0.03)
    assert twin.flock.batch.joint("left_knee").qpos[0] == pytest.approx(targets[KNEE], abs=0.04)
    assert twin.trunk[2] == pytest.approx(0.04, abs=0.002)


def test_an_authors_servo_is_replaced_and_their_backlash_is_read_through(tmp_path):
    play = '<joint name="passive_{}_backlash" range="-3 3" armature=".001"/>'
    servo = '<actuator><position joint="left_knee" kp="50"/></actuator>'
    file = author_model(tmp_path / "my.xml", beside=play, extra=servo)
    twin = Twin(NOMINAL.with_joint("left_knee", friction_nm=10), file)
    assert twin.flock.model.compiled.njnt == 1 + 2 * len(JOINTS)
    twin.place("standing")
    twin.set_torque(np.arange(15) == KNEE)
    twin.flock.batch.joint("passive_left_knee_backlash").qpos = 0.04
    sample = drive(twin, HOME + np.eye(15)[KNEE], 3)
    assert sample.positions[KNEE] == pytest.approx(HOME[KNEE] + 0.04, abs=0.005)
    assert twin.flock.torques[0, KNEE] == pytest.approx(0.554 * 0.96, rel=0.02)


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


@pytest.mark.slow
def test_without_mujoco_the_agent_blames_the_installation(tmp_path):
    program = "import sys; sys.modules['mujoco'] = None; import duckboard.__main__"
    (tmp_path / "robotd.toml").touch()
    options = ["--body=twin", f"--config={tmp_path}/robotd.toml", f"--socket={tmp_path}/s"]
    command = [sys.executable, "-c", program, "agent", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 3
    assert "pip install 'mujoco-core" in done.stderr
