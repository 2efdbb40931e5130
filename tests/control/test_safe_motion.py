"""What refuses an enable, and what keeps a start, a ramp or a stop from doing harm."""

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import Vitals
from duckboard.bodies.fake import FakeBody, SlowFakeBody
from duckboard.control import poses
from duckboard.control.joint_range import range_faults
from duckboard.robot.links import JOINT_RANGES
from tests.support.rig import Rig

HOME = list(robot.HOME_POSE)
UPRIGHT, ON_ITS_BACK = (0, 0, -1), (-1, 0, 0)
NO_SITSTAND = '[policy]\nsitstand = "none"\n'


class JammingBody(FakeBody):
    """Its `jammed` joints stay where they are. It keeps what it is sent."""

    def __init__(self):
        super().__init__()
        self.jammed, self.goals = [], []

    def write(self, targets):
        self.goals.append(targets.tolist())
        stuck = self.sample.positions[self.jammed]
        super().write(targets)
        self.sample.positions[self.jammed] = stuck

    def jam(self, name, angle):
        self.jammed.append(robot.JOINT_NAMES.index(name))
        self.sample.positions[self.jammed[-1]] = angle


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path, body=JammingBody())


def refusal(rig):
    """Of an enable, which must be that of an init too."""
    rig.labels(1)
    answer = rig.call("robot.enable", on=True)
    assert (answer["accepted"], rig.call("robot.init")) == (False, answer)
    assert (set(rig.labels(5)), rig.body.torque) == ({"held"}, False)
    return answer


def codes(rig, key="reasons"):
    return [each["code"] for each in rig.health().get(key, ())]


def test_any_joint_far_outside_its_range_refuses_an_enable_by_name(rig):
    positions = rig.body.sample.positions
    for joint, (low, high) in enumerate(JOINT_RANGES):
        for angle in (low - 0.35, high + 0.93):
            positions[joint] = angle
            answer = refusal(rig)
            assert answer["code"] == "joint.out_of_range"
            assert f"({robot.JOINT_NAMES[joint]}) reads {angle:.2f} rad" in answer["reason"]
        positions[joint] = HOME[joint]
    rig.labels(1)
    rig.enable()


def test_a_resting_robots_joints_are_in_range():
    lows, highs = np.transpose(JOINT_RANGES)
    for pose in (poses.REST, poses.SEAT, lows - 0.25, highs + 0.25):
        assert range_faults(dict(zip(robot.JOINT_NAMES, pose, strict=True))) == []


def test_a_joint_that_is_out_of_range_by_the_time_of_the_start_gets_no_torque(rig):
    assert rig.call("robot.enable", on=True)["accepted"]
    rig.body.sample.positions[13] = -2.5
    rig.labels(5)
    assert not rig.body.torque
    assert codes(rig, "warnings") == ["stopped.servo_unfit", "joint.out_of_range"]


def test_the_fake_body_has_stops_so_that_no_policy_leaves_it_out_of_range():
    body = SlowFakeBody()
    body.set_torque(True)
    body.write(np.full(robot.JOINT_COUNT, np.pi))
    for _ in range(200):
        body.move()
    assert range_faults(dict(zip(robot.JOINT_NAMES, body.sample.positions, strict=True))) == []


@pytest.mark.parametrize(
    ("method", "joint", "angle", "gravity"),
    [
        ("enable", "left_knee", 1.5, UPRIGHT),
        ("init", "right_ankle", 0.6, UPRIGHT),
        ("enable", "left_hip_pitch", 0.0, UPRIGHT),
        ("enable", "head_yaw", -2.0, UPRIGHT),
        ("enable", "right_knee", -0.93, ON_ITS_BACK),
        ("init", "neck_pitch", -1.2, ON_ITS_BACK),
    ],
)
def test_a_joint_that_stalls_stops_the_ramp(tmp_path, method, joint, angle, gravity):
    rig = Rig(tmp_path, NO_SITSTAND, body=JammingBody())
    rig.body.sample.gravity[:] = gravity
    rig.body.jam(joint, angle)
    rig.call(f"robot.{method}", **({"on": True} if method == "enable" else {}))
    assert set(rig.labels(150)) == {"homing", "held"}
    assert rig.body.goals[-1] == rig.body.sample.positions.tolist()
    assert (codes(rig), rig.call("duckboard.status")["enabled"]) == (
        ["stopped.joint_stalled"],
        False,
    )
    assert f"({joint}) stalled at {angle:.2f} rad" in rig.health()["reason"]


def test_a_joint_that_stalls_on_the_way_home_after_a_disable_is_let_go(rig):
    rig.enable()
    rig.body.jam("left_knee", 1.0)
    rig.call("robot.enable", on=False)
    rig.labels(50)
    assert (codes(rig), rig.body.goals[-1][3]) == (["stopped.joint_stalled"], 1.0)


def test_a_rest_whose_ramp_stalls_still_ends_with_torque_off(rig):
    rig.enable()
    rig.body.jam("left_knee", 0.0)
    rig.call("robot.rest")
    assert 0 < rig.labels(350).count("rest") < 50
    assert (codes(rig), rig.body.torque) == (["stopped.joint_stalled"], False)


@pytest.mark.parametrize(
    ("joint", "angle", "gravity"),
    [("head_pitch", 1.43, ON_ITS_BACK), ("mouth", 0.5, UPRIGHT), ("left_knee", 0.3, UPRIGHT)],
    ids=["it lies on its head", "it holds something", "a knee sags"],
)
def test_a_joint_that_only_bears_a_load_has_not_stalled(rig, joint, angle, gravity):
    rig.body.sample.gravity[:] = gravity
    rig.body.jam(joint, angle)
    rig.enable()
    assert codes(rig) == []


@pytest.mark.parametrize("lets_go", ["zero twist", "silence", "enable"])
def test_an_init_brings_a_walk_to_rest_under_its_policy_until_the_stick_is_let_go(rig, lets_go):
    rig.enable()
    rig.labels(30, vx=0.3)
    assert rig.call("robot.init")["accepted"]
    assert set(rig.labels(150, vx=0.3)) == {"walk"}
    move = rig.tick(vx=0.35)[0]["move"]
    assert (move["applied"], move["limited_by"]) == ((0, 0, 0), ["stopping"])
    if lets_go == "enable":
        rig.call("robot.enable", on=True)
    else:
        rig.labels(1, vx=0) if lets_go == "zero twist" else rig.labels(30)
    move = rig.tick(80, vx=0.35)[-1]["move"]
    assert (move["applied"][0], "limited_by" in move) == (0.35, False)


@pytest.mark.parametrize("frozen_s", [1.1, 2, 600])
@pytest.mark.parametrize("ticks_before", [50, 150], ids=["in the ramp", "walking"])
def test_a_frozen_process_is_an_outage(rig, frozen_s, ticks_before):
    rig.call("robot.enable", on=True)
    rig.labels(ticks_before, vx=0.3)
    rig.now += frozen_s
    fallen = rig.body.sample.positions[:] = np.add(HOME, 0.2)
    assert set(rig.labels(150, vx=0.3)) == {"held"}
    assert rig.body.goals[-150:] == [fallen.tolist()] * 150
    assert codes(rig, "warnings") == ["stopped.outage"]


def test_a_short_freeze_does_not_end_the_walk_nor_a_long_one_a_held_pose(rig):
    rig.enable()
    rig.now += 0.9
    assert rig.labels(2) == ["walk"] * 2
    rig.call("robot.enable", on=False)
    rig.labels(20)
    rig.now += 5
    rig.labels(1)
    assert (rig.controller.phase, codes(rig, "warnings")) == ("ready", [])


def test_goals_and_gains_stay_as_they_are_until_someone_asks_for_a_move(rig):
    rig.labels(60)
    rig.call("robot.enable", on=False)
    rig.call("robot.stop")
    rig.now += 3
    rig.labels(60)
    assert (rig.body.goals, rig.body.gain) == ([], None)
    rig.call("robot.init")
    rig.labels(1)
    assert (len(rig.body.goals), rig.body.gain, rig.body.torque) == (1, 200, True)


def test_a_held_seat_keeps_its_goals_through_an_outage(rig):
    rig.body.sample.positions[:] = poses.SEAT
    rig.call("robot.init")
    rig.labels(110)
    rig.body.jam("left_knee", 1.5)  # it sags
    rig.labels(1)
    rig.loop.motors.read = lambda _: False
    rig.labels(60)
    del rig.loop.motors.read
    rig.labels(5)
    assert (rig.controller.phase, rig.body.goals[-1]) == ("holding", poses.SEAT.tolist())


@pytest.mark.parametrize(
    ("flag", "value", "code"),
    [("imu_frozen", True, "imu.frozen"), ("imu_ready", False, "imu.not_ready")],
)
def test_an_enable_needs_the_imu(rig, flag, value, code):
    rig.body.sample.positions[:] = poses.SEAT
    setattr(rig.body.sample, flag, value)
    assert refusal(rig)["code"] == code


def test_an_imu_that_fails_just_after_the_enable_starts_no_ramp(rig):
    rig.call("robot.enable", on=True)
    rig.body.sample.imu_ready = False
    assert (set(rig.labels(60)), rig.body.torque) == ({"held"}, False)
    assert codes(rig, "warnings") == ["stopped.outage"]


@pytest.mark.parametrize(
    ("config", "walking", "rolling"),
    [("", 0.4, 0.6), ("[duckboard.guards]\nmax_vx = 0.5", 0.5, 0.5)],
)
def test_the_twists_limits_are_what_each_mode_is_trained_on(tmp_path, config, walking, rolling):
    rig = Rig(tmp_path, config)
    rig.enable()
    for mode, vx in (("walk", walking), ("roller", rolling), ("walk", walking)):
        assert rig.call("robot.setMode", mode=mode)["accepted"]
        rig.labels(200, vx=0.9, vy=-0.4, vyaw=2)
        assert rig.observation[48:51] == [vx, -0.3, 1]


def test_the_battery_is_smoothed_by_a_tenth(rig):
    rig.body.vitals = Vitals(8.4, (30.0,) * 15)
    rig.labels(50)
    assert rig.health()["battery"]["volts"] == 7.5
