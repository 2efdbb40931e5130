"""The control law, power, falls and the battery, through the whole agent on a fake clock."""

import math

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import Vitals
from duckboard.control.phases import PhaseEvent
from tests.support import models
from tests.support.policy_sets import write_set
from tests.support.rig import Rig

HOME = np.array(robot.HOME_POSE)
JOINTS = list(robot.POLICY_JOINTS)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def tilt(rig, degrees, rate):
    """Pitched forward by `degrees`, and pitching further at `rate` rad/s."""
    angle = math.radians(degrees)
    rig.body.sample.gravity[:] = math.sin(angle), 0, -math.cos(angle)
    rig.body.sample.gyro[:] = 0, rate, 0


def test_the_control_law_equals_a_plain_rendering_of_it(tmp_path):
    walk = models.linear(tmp_path / "linear.onnx")
    rig = Rig(tmp_path, f'[policy]\nwalk = "{walk}"')
    rig.call("robot.enable", on=True)
    rig.tick(101)
    rig.call("robot.head", head_yaw=0.5)
    random, sample = np.random.default_rng(1), rig.body.sample
    lowpass = np.where(np.isin(JOINTS, [5, 6, 7, 8]), 0.5, 0.7)
    action, command, target = np.zeros(14), np.zeros(13), None
    for _ in range(30):
        for part in (sample.positions, sample.velocities, sample.gyro):
            part[:] = random.normal(0, 0.2, part.shape)
        command += 0.2 * (np.array([0.3, 0, -1, 0, 0, 0.5, 0, *[0] * 6]) - command)
        joints = [(sample.positions - HOME)[JOINTS], sample.velocities[JOINTS]]
        action = (
            np.concatenate([sample.gyro, [0, 0, -1], *joints, action, command]) @ models.WEIGHTS
        )
        raw = HOME[JOINTS] + 0.9 * action
        target = raw if target is None else lowpass * raw + (1 - lowpass) * target
        (frame,) = rig.tick(vx=0.3, vyaw=-1)
        assert frame["targets"] == pytest.approx(np.insert(target, robot.MOUTH, 0), abs=1e-5)


def test_startup_holds_the_measured_pose_and_leaves_torque_alone(rig):
    rig.body.sample.positions[:] = 1.0
    assert rig.tick(60)[-1]["targets"] == list(HOME)
    assert rig.call("duckboard.status")["torque"] is None
    assert rig.body.torque is False


def test_enable_ramps_linearly_from_where_a_hand_left_the_joints(rig):
    rig.body.sample.positions[0] = 0.5
    rig.call("robot.enable", on=True)
    assert not rig.call("robot.safeToRestart")["safe"]
    ramp = rig.tick(100)
    assert [frame["targets"][0] for frame in ramp] == pytest.approx(np.linspace(0.495, 0, 100))
    assert rig.labels(2) == ["held", "walk"]
    assert rig.body.torque


def test_the_policy_waits_for_an_imu_that_failed_during_the_ramp(rig):
    rig.call("robot.enable", on=True)
    rig.labels(1)
    rig.body.sample.imu_ready = False
    assert rig.labels(140)[-1] == "held"
    rig.body.sample.imu_ready = True
    assert rig.labels(1) == ["walk"]


def test_init_ramps_home_and_runs_no_policy(rig):
    rig.call("robot.init")
    assert set(rig.labels(200)) == {"homing", "held"}
    assert (rig.body.torque, rig.call("robot.policies")["homed"]) == (True, True)


def test_disable_holds_home_and_relax_lets_go(rig):
    rig.enable()
    assert "disabled" in rig.call("robot.enable", toggle=True, on=True)["reason"]
    frame = rig.tick(10)[-1]
    assert (frame["policy"], frame["targets"], rig.body.torque) == ("held", list(HOME), True)
    rig.enable()
    rig.call("robot.relax")
    rig.call("robot.enable", on=False)
    assert set(rig.labels(200)) == {"held"}
    assert not rig.body.torque


@pytest.mark.parametrize(("method", "params"), [("robot.enable", {"on": True}), ("robot.init", {})])
def test_a_disable_stops_a_ramp_where_it_is(rig, method, params):
    rig.body.sample.positions[:] = HOME + 0.3
    rig.call(method, **params)
    reached = rig.tick(10)[-1]["targets"]
    rig.call("robot.enable", on=False)
    frames = rig.tick(120)
    assert all((frame["policy"], frame["targets"]) == ("held", reached) for frame in frames)
    assert reached[0] == pytest.approx(HOME[0] + 0.27)


def test_a_disable_far_from_home_goes_there_from_the_measured_pose_at_4_rad_s(rig):
    rig.enable()
    rig.body.sample.positions[:] = HOME + 2
    rig.call("robot.enable", on=False)
    away = [frame["targets"][0] - HOME[0] for frame in rig.tick(27)]
    assert away == pytest.approx([max(0, 2 - 0.08 * n) for n in range(1, 28)], abs=1e-9)


@pytest.mark.parametrize("disabled_first", [False, True])
def test_a_seated_robot_that_went_limp_ramps_from_where_its_joints_are(rig, disabled_first):
    rig.enable()
    rig.call("robot.do", skill="sit_toggle")
    rig.tick(10)
    if disabled_first:
        rig.call("robot.enable", on=False)
        rig.tick()
    rig.controller.handle(PhaseEvent.SERVO_LIMP)
    rig.tick(5)
    rig.body.sample.positions[:] = HOME + 0.3
    rig.call("robot.enable", on=True)
    (frame,) = rig.tick()
    assert frame["policy"] == "homing"
    assert frame["targets"] == pytest.approx(HOME + 0.3, abs=0.02)


def test_a_seated_robot_holds_its_seat_when_disabled_and_resumes_it(rig):
    rig.enable()
    rig.call("robot.do", skill="sit_toggle")
    seat = rig.tick(10)[-1]["targets"]
    rig.call("robot.enable", on=False)
    assert rig.tick(10)[-1]["targets"] == seat
    rig.call("robot.enable", on=True)
    assert rig.labels(1) == ["sit"]


def test_the_deadman_stops_a_robot_whose_client_fell_silent(rig):
    rig.enable()
    rig.tick(50, vx=0.3)
    assert rig.call("robot.safeToRestart")["reason"] == "the robot is walking"
    moves = [frame["move"] for frame in rig.tick(150)]
    assert "limited_by" not in moves[23]
    assert moves[-1] == {"requested": (0.3, 0, 0), "applied": (0, 0, 0), "limited_by": ["deadman"]}
    assert moves[25]["applied"][0] < 0.25
    assert rig.call("robot.safeToRestart") == {"safe": True}


def test_targets_are_clamped_to_the_servos_range(tmp_path):
    wild = models.linear(tmp_path / "wild.onnx", models.constant("w", models.WEIGHTS * 100))
    rig = Rig(tmp_path, f'[policy]\nwalk = "{wild}"')
    rig.enable()
    (frame,) = rig.tick()
    assert np.abs(frame["targets"]).max() == math.pi
    assert frame["move"]["limited_by"] == ["joint_range"]


def test_a_non_finite_sensor_holds_the_pose_and_names_the_network_and_the_block(rig):
    rig.enable()
    before = rig.tick(5)[-1]["targets"]
    rig.body.sample.velocities[3] = math.nan
    frame = rig.tick(5)[-1]
    assert (frame["policy"], frame["targets"]) == ("held", before)
    assert frame["move"]["limited_by"] == ["not_finite"]
    assert "the walk network failed" in rig.health()["reason"]
    assert "joint velocities block" in rig.health()["reason"]
    rig.body.sample.velocities[3] = 0
    assert rig.labels(60)[0] == "walk"
    assert rig.health()["healthy"]


def test_lstm_state_is_zeroed_by_a_pause_a_failed_step_a_switch_and_a_disable(tmp_path):
    write_set(tmp_path / "set", recurrent=True)
    rig = Rig(tmp_path, '[control]\ncmd_alpha = 1\n[policy]\nstand = "roller.onnx"')

    def starts_from_zero(**twist):
        rig.tick(**twist)
        network, frame = rig.controller.stepped.network, rig.controller.frame
        state = network.state.copy()
        network.reset()
        fresh = np.array_equal(network.step(frame.observation), frame.action)
        network.state[:] = state
        return fresh

    rig.enable()
    assert [starts_from_zero(vx=0.3) for _ in range(2)] == [True, False]
    rig.now += 0.17
    assert not starts_from_zero(vx=0.3)
    rig.now += 0.19
    assert starts_from_zero(vx=0.3)
    rig.body.sample.gyro[0] = math.inf
    rig.tick(vx=0.3)
    rig.body.sample.gyro[0] = 0
    assert starts_from_zero(vx=0.3)
    assert starts_from_zero(vx=0)
    rig.call("robot.enable", on=False)
    rig.tick()
    rig.call("robot.enable", on=True)
    assert starts_from_zero()


def test_a_robot_that_is_home_drives_at_once_with_no_second_ramp(rig):
    rig.call("robot.init")
    rig.tick(110)
    rig.call("robot.enable", on=True)
    assert rig.labels(1) == ["walk"]


def test_a_fall_is_reported_after_its_debounce_and_blocks_nothing(rig):
    rig.enable()
    tilt(rig, 80, rate=0)
    frames = rig.tick(11, vx=0.3)
    assert [frame["safety"]["fallen"] for frame in frames] == [False] * 9 + [True] * 2
    assert frames[-1]["policy"] == "walk"
    assert rig.health()["healthy"]
    assert rig.call("robot.safeToRestart")["safe"]


def test_an_imu_that_is_not_ready_has_no_vote(rig):
    rig.body.sample.imu_ready = False
    tilt(rig, 80, rate=0)
    assert not rig.tick(30)[-1]["safety"]["fallen"]


def test_a_predicted_fall_goes_limp_then_poses_then_starts_afresh(rig):
    rig.enable()
    tilt(rig, 35, rate=3)
    assert rig.labels(3) == ["walk", "walk", "limp_fall"]
    rig.body.sample.positions[:] = 0.7
    (frame,) = rig.tick()
    assert (frame["targets"], frame["safety"]["limp"], rig.body.gain) == ([0.7] * 15, True, 50)
    tilt(rig, 90, rate=0.5)
    frames = rig.tick(42)
    assert [(frame["policy"], frame["safety"]["gain"]) for frame in frames] == [
        *[("limp_fall", 50)] * 9,
        *[("limp_pose", 160)] * 31,
        ("held", 200),
        ("walk", 200),
    ]
    assert frames[-2]["targets"] == list(HOME)


def test_a_robot_that_never_comes_to_rest_is_limp_for_1500_ms_at_most(rig):
    rig.enable()
    tilt(rig, 35, rate=3)
    assert rig.labels(90).count("limp_fall") == 75


@pytest.mark.parametrize(
    ("config", "skill", "degrees", "rate"),
    [
        ("", None, 20, 5),
        ("", None, 35, -3),
        ("", None, 35, 1),
        ("", "roulade", 35, 3),
        ("[safety]\nlimp_fall = false", None, 35, 3),
    ],
    ids=["nearly upright", "recovering", "too slow", "in a skill", "turned off"],
)
def test_what_is_no_fall_does_not_go_limp(tmp_path, config, skill, degrees, rate):
    rig = Rig(tmp_path, config)
    rig.enable()
    if skill:
        rig.call("robot.do", skill=skill)
    tilt(rig, degrees, rate)
    assert set(rig.labels(20)) == {skill or "walk"}


@pytest.mark.parametrize(("kind", "powers_off"), [("bus", True), ("fake", False), ("sim", False)])
def test_an_empty_battery_sits_and_only_the_bus_powers_off(tmp_path, monkeypatch, kind, powers_off):
    monkeypatch.setenv("DUCKBOARD_POWEROFF_COMMAND", f"touch {tmp_path / 'off'}")
    rig = Rig(tmp_path)
    rig.loop.motors.real = kind == "bus"
    rig.enable()
    rig.body.vitals = Vitals(6.2, (30.0,) * 15)
    while rig.labels(1, vx=0.3) == ["walk"]:
        rig.agent.housekeeping()
    assert "battery is empty" in rig.call("robot.enable", on=True)["reason"]
    assert rig.health()["healthy"]
    rig.body.vitals = Vitals(7.0, (30.0,) * 15)  # without the load of walking, it recovers
    assert rig.labels(250, vx=0.3) == ["sit"] * 149 + ["rest"] * 100 + ["held"]
    assert not rig.body.torque
    rig.agent.housekeeping()
    rig.agent.close()
    assert (tmp_path / "off").exists() == powers_off


def test_one_sag_is_no_empty_battery(rig):
    rig.enable()
    for volts in (5.5, 7.4, 7.4, 7.4):
        rig.body.vitals = Vitals(volts, (30.0,) * 15)
        assert set(rig.labels(50)) == {"walk"}


def test_the_mouth_moves_through_its_travel_and_no_further(rig):
    rig.enable()
    for opening, degrees in ((0, -5), (0.5, 12.5), (7, 30)):
        rig.call("robot.mouth", open=opening)
        assert math.degrees(rig.tick()[0]["targets"][robot.MOUTH]) == pytest.approx(degrees)


@pytest.mark.parametrize("point", [(-1, 0, 0), (0.03, 0, 0.09)])
def test_a_point_out_of_reach_is_clamped(rig, point):
    assert rig.call("robot.look", **dict(zip("xyz", point, strict=True)))["clamped"]
