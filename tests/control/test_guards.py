"""Each guard, through the whole agent on a fake clock."""

import math

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import BodyFault, Vitals
from duckboard.bodies.fake import FakeBody
from duckboard.robot.links import LINKS
from tests.support import models
from tests.support.policy_sets import only_walk
from tests.support.recordings import watch
from tests.support.rig import Rig

HOME = list(robot.HOME_POSE)
UPRIGHT, ON_ITS_BACK = (0, 0, -1), (-1, 0, 0)
STAND = '[policy]\nstand = "roller.onnx"\n'


class FlakyBody(FakeBody):
    """Loses each `lose_every`th read, and refuses whatever is in `refuses`."""

    def __init__(self):
        super().__init__()
        self.reads, self.lose_every, self.refuses, self.sent = 0, 0, set(), []

    def _send(self, what):
        self.sent.append(what)
        if what in self.refuses:
            raise BodyFault(f"{what} was not taken by servo 23", expected="", found="", fix="")

    def read(self, sample):
        self.reads += 1
        if self.lose_every and self.reads % self.lose_every == 0:
            raise BodyFault("a bad checksum", expected="", found="", fix="")
        super().read(sample)

    def set_gain(self, gain):
        self._send("gain")
        super().set_gain(gain)

    def set_torque(self, on):
        self._send("torque")
        super().set_torque(on)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path, body=FlakyBody())


def codes(rig, key="reasons"):
    return [each["code"] for each in rig.health().get(key, ())]


def enabled(rig):
    return rig.call("duckboard.status")["enabled"]


def driven_by(tmp_path, actions, more=""):
    """A robot whose policy answers `actions` times the gyro's z, which starts at zero."""
    weights = np.zeros((61, 14))
    weights[2] = actions
    wild = models.linear(tmp_path / "wild.onnx", models.constant("w", weights))
    rig = Rig(tmp_path, only_walk(wild) + more)
    rig.enable()
    return rig


def answer(rig, *gains):
    """One tick for each, and their labels."""
    labels = []
    for gain in gains:
        rig.body.sample.gyro[2] = gain
        labels += rig.labels(1)
    return labels


ONE_KNEE = np.eye(14)[3]


@pytest.mark.parametrize(
    ("actions", "gains", "what"),
    [
        (0.2, [57] * 10, "asked for a pose 38.4 rad from home"),
        (1.0, [1, -1] * 5, "swung a joint by 1.8 rad in one tick"),
        (ONE_KNEE, [1.7, -1.7] * 5, "swung a joint by 3.06 rad"),
    ],
)
def test_a_runaway_is_stopped_softly_recorded_and_named(tmp_path, actions, gains, what):
    rig = driven_by(tmp_path, actions)
    labels = answer(rig, *gains)
    assert labels[7:] == ["held"] * 3
    (frame,) = rig.tick()
    assert (frame["targets"], rig.body.gain, enabled(rig)) == (frame["joints"], 50, False)
    assert [path.name for path in watch(rig, 200)] == ["000001-runaway.npz"]
    health = rig.health()
    assert (health["degraded"], codes(rig)) == (True, ["stopped.runaway"])
    assert "the walk network (wild.onnx) ran away" in health["reason"]
    assert what in health["reason"]

    rig.body.sample.gyro[2] = 0
    rig.call("robot.relax")
    rig.tick()
    rig.body.sample.positions[:] = HOME
    rig.tick()
    rig.enable()
    assert (rig.health()["healthy"], rig.body.gain) == (True, 200)


@pytest.mark.parametrize(
    ("actions", "gains"),
    [
        (np.tile([0, 0, 1, 1, 1, 0, 0], 2), np.linspace(0, 2.4, 30)),
        (0.4, [1, -1] * 20),
        (1.0, [0, 57, 0, 0] * 10),
        (ONE_KNEE, [0, -2, -4, -2, 0, 2, 4, 2, 0, 0]),
    ],
    ids=["far past the ranges", "the largest sound steps", "single glitches", "a hard stumble"],
)
def test_what_a_motion_might_want_is_no_runaway(tmp_path, actions, gains):
    assert set(answer(driven_by(tmp_path, actions), *gains)) == {"walk"}


def test_targets_are_not_held_to_the_joints_ranges(tmp_path):
    rig = driven_by(tmp_path, ONE_KNEE)
    answer(rig, *[2.5] * 30)
    assert rig.tick()[0]["targets"][3] > LINKS["left_knee"].travel[1] + 0.5


def test_a_network_may_be_wild_on_its_back_and_as_it_rolls_through_upright(tmp_path):
    rig = driven_by(tmp_path, 1.0)
    for gravity, swings in ((ON_ITS_BACK, 20), (UPRIGHT, 4), (ON_ITS_BACK, 20)):
        rig.body.sample.gravity[:] = gravity
        assert set(answer(rig, *[3, -3] * swings)) == {"walk"}


def test_the_fall_after_a_runaway_counts_against_that_network(tmp_path):
    rig = driven_by(tmp_path, 0.2)
    answer(rig, *[57] * 10)
    rig.body.sample.gravity[:] = ON_ITS_BACK
    rig.labels(20)
    assert [usage.falls for usage in rig.controller.driver.usages.values()] == [1]


def test_the_runaway_limits_are_settings(tmp_path):
    rig = driven_by(tmp_path, 1.0, "[duckboard.guards]\nrunaway_step_rad = 2")
    assert set(answer(rig, *[1, -1] * 10)) == {"walk"}


def test_a_robot_that_cannot_get_up_tries_three_more_times_and_parks(rig):
    rig.enable()
    rig.body.sample.gravity[:] = ON_ITS_BACK
    labels = rig.labels(900)
    assert labels.count("limp_pose") == 4 * 31
    assert labels[-100:] == ["held"] * 100
    assert (rig.tick()[0]["targets"], enabled(rig), codes(rig)) == (HOME, False, ["stopped.parked"])
    assert rig.health()["degraded"]
    assert "velstand.onnx) did not get it up in 4 tries" in rig.health()["reason"]

    rig.body.sample.gravity[:] = UPRIGHT  # someone has picked it up
    assert set(rig.labels(200)) == {"held"}
    rig.enable()
    assert rig.health()["healthy"]


def test_getting_up_gives_a_robot_its_tries_back(rig):
    rig.enable()
    for _ in range(3):
        rig.body.sample.gravity[:] = ON_ITS_BACK
        assert rig.labels(400).count("limp_pose") == 2 * 31
        rig.body.sample.gravity[:] = UPRIGHT
        rig.tick(20)
    assert enabled(rig)
    assert rig.call("duckboard.status")["falls"] == 3


def test_no_retries_turns_the_parking_off(tmp_path):
    rig = Rig(tmp_path, "[safety]\nlimp_fall_standup_retries = 0")
    rig.enable()
    rig.body.sample.gravity[:] = ON_ITS_BACK
    assert set(rig.labels(900)) == {"walk"}


def test_a_robot_that_rocks_as_it_gets_up_does_not_go_limp(rig):
    rig.enable()
    sample = rig.body.sample
    sample.gravity[:] = ON_ITS_BACK
    rig.tick(20)
    sample.gravity[:], sample.gyro[1] = (0.6, 0, -0.8), 3
    assert set(rig.labels(20)) == {"walk"}


def test_a_roulade_is_no_fall(rig):
    rig.enable()
    rig.call("robot.do", skill="roulade")
    for gravity in (ON_ITS_BACK, UPRIGHT):
        rig.body.sample.gravity[:] = gravity
        rig.tick(30)
    assert rig.call("duckboard.status")["falls"] == 0


def test_a_twist_is_limited_and_the_state_says_so(rig):
    rig.enable()
    move = rig.tick(100, vx=2, vy=-1, vyaw=45)[-1]["move"]
    assert list(move["requested"]) == [2, -1, 45]
    assert (list(move["applied"]), move["limited_by"]) == ([0.4, -0.3, 1], ["max_velocity"])
    assert rig.observation[48:51] == [0.4, -0.3, 1]
    assert "limited_by" not in rig.tick(vx=0.4, vy=0.3, vyaw=-1)[0]["move"]


def test_the_head_and_the_pose_are_limited_past_all_that_the_gamepad_sends(rig):
    rig.enable()
    rig.call("robot.head", neck_pitch=2.5, head_yaw=-2.5)
    rig.call("robot.pose", z=-0.025, roll=0.2618, pitch=-0.2618)
    assert "limited_by" not in rig.tick(100)[-1]["move"]
    rig.call("robot.head", head_yaw=90)
    rig.call("robot.pose", z=-2, roll=15)
    assert rig.tick(100)[-1]["move"]["limited_by"] == ["max_head", "max_pose"]
    assert rig.observation[51:] == [0, 0, 3, 0, 0, 0, -0.04, 0.35, 0, 0]


def test_a_body_pose_that_was_left_active_is_named(rig):
    rig.enable()
    rig.call("robot.pose")
    move = rig.tick(30, vx=0.3)[-1]["move"]
    assert (move["applied"][0], move["limited_by"]) == (0, ["body_pose"])
    assert rig.call("duckboard.status")["body_pose_active"]


def test_a_twist_that_hovers_at_the_threshold_does_not_switch_back_and_forth(tmp_path):
    rig = Rig(tmp_path, "[control]\ncmd_alpha = 1\n" + STAND)
    rig.enable()
    speeds = [0.045, *[0.055, 0.045] * 10, 0.02, 0.045]
    assert [rig.labels(1, vx=vx)[0] for vx in speeds] == ["stand", *["walk"] * 20, "stand", "stand"]


@pytest.mark.parametrize(("config", "most"), [('mode = "roller"', 1.0), ("accel_vx = 0.8", 0.8)])
def test_the_twist_accelerates_within_its_limit_from_the_start_and_in_a_stop(
    tmp_path, config, most
):
    rig = Rig(tmp_path, f"[policy]\n{config}\n[duckboard.guards]\nmax_vx = 0.6")
    rig.call("robot.enable", on=True)
    frames = rig.tick(160, vx=0.6) + rig.tick(60, vx=0)
    speeds = [frame["move"]["applied"][0] for frame in frames if frame["policy"] == "walk"]
    assert np.abs(np.diff([0, *speeds])).max() == pytest.approx(most / 50)
    assert max(speeds) > 0.59
    assert frames[160]["move"]["limited_by"] == ["acceleration"]


def test_a_body_pose_slows_rollers_within_their_limit(tmp_path):
    rig = Rig(tmp_path, '[policy]\nmode = "roller"')
    rig.enable()
    rig.tick(60, vx=0.6)
    seen = [rig.observation[48]]
    for active, ticks in (True, 5), (False, 10), (True, 120):
        rig.call("robot.pose", active=active)
        for _ in range(ticks):
            rig.labels(1, vx=0.6)
            seen.append(rig.observation[48])
    assert (np.abs(np.diff(seen)).max(), seen[-1]) == (pytest.approx(1 / 50, abs=1e-6), 0)


def test_the_head_takes_its_own_alpha_for_one_target_and_the_pose_takes_cmd_alpha(tmp_path):
    rig = Rig(tmp_path, "[control]\ncmd_alpha = 0.5\nhead_alpha = 0.1")
    rig.enable()
    rig.call("robot.head", head_yaw=1, alpha=1)
    rig.call("robot.pose", roll=0.2)
    assert (rig.tick()[0]["head"][2], rig.observation[58]) == (1, 0.1)
    rig.call("robot.head", head_yaw=0)
    assert rig.tick()[0]["head"][2] == pytest.approx(0.9)


def latch_an_overload(rig):
    rig.body.vitals = Vitals(7.4, (30.0,) * 15, {23: ("overload",)})


def test_a_latched_servo_leaves_the_others_at_their_measured_pose(tmp_path):
    rig = driven_by(tmp_path, ONE_KNEE)
    rig.body.write = lambda targets: None  # the joints are stuck at home
    answer(rig, *[2.5] * 30)
    latch_an_overload(rig)
    assert rig.tick(52)[-1]["targets"] == HOME
    assert "servo 23 (left_knee) cut its own torque" in rig.health()["warnings"][0]["text"]
    rig.body.sample.positions[0] = 0.3
    rig.call("robot.enable", on=False)
    assert rig.tick()[0]["targets"][0] == 0.3


@pytest.mark.parametrize(("ticks", "gain"), [(5, 50), (90, 200)], ids=["limp", "posing"])
def test_a_disable_acts_in_mid_fall(rig, ticks, gain):
    rig.enable()
    sample = rig.body.sample
    sample.gravity[:], sample.gyro[1] = (0.6, 0, -0.8), 3
    rig.tick(3)
    sample.positions[:] = 0.3
    assert rig.labels(ticks)[-1].startswith("limp")
    pose = sample.positions.tolist()
    rig.call("robot.enable", on=False)
    frames = rig.tick(150)
    assert all((frame["policy"], frame["targets"]) == ("held", pose) for frame in frames)
    assert rig.body.gain == gain


def cut_off(rig, how, ticks):
    for failing in (True, False):
        rig.body.lose_every = int(failing and how == "reads")
        rig.body.sample.imu_frozen = failing and how == "frozen"
        rig.body.sample.imu_ready = not (failing and how == "unready")
        labels = rig.labels(ticks if failing else 200)
    return labels


@pytest.mark.parametrize("how", ["reads", "frozen", "unready"])
def test_an_outage_of_over_a_second_withdraws_the_enable(rig, how):
    rig.enable()
    assert set(cut_off(rig, how, 60)) == {"held"}
    rig.labels(50)  # until the lost reads are no longer recent
    assert (enabled(rig), rig.health()["healthy"]) == (False, True)
    assert "stopped.outage" in codes(rig, "warnings")


@pytest.mark.parametrize("how", ["reads", "frozen", "unready"])
def test_after_a_shorter_outage_the_policy_goes_on_with_no_ramp(rig, how):
    rig.enable()
    assert set(cut_off(rig, how, 40)[1:]) == {"walk"}


def test_a_policy_that_fails_for_a_second_does_not_start_again_by_itself(rig):
    rig.enable()
    rig.body.sample.gyro[0] = math.nan
    rig.tick(60)
    rig.body.sample.gyro[0] = 0
    assert set(rig.labels(200)) == {"held"}
    assert codes(rig) == ["stopped.steps_fail"]


def test_one_read_in_five_lost_is_degraded_with_the_rate(rig):
    rig.body.lose_every = 5
    rig.tick(300)
    assert (rig.health()["degraded"], codes(rig)) == (True, ["body.lost_reads"])
    assert rig.health()["reason"].startswith("20 % of reads are lost")
    rig.body.lose_every = 300  # ten a minute
    rig.tick(300)
    assert rig.health()["healthy"]


def heat(rig, celsius):
    rig.body.vitals = Vitals(7.4, (*[35.0] * 3, celsius, *[35.0] * 11))
    return rig.labels(50)


def test_a_hot_servo_is_a_warning_and_then_the_robot_sits_before_it_cuts_out(rig):
    rig.enable()
    assert (set(heat(rig, 59)), codes(rig, "warnings")) == ({"walk"}, [])
    assert set(heat(rig, 60)) == {"walk"}
    assert "servo 23 (left_knee) is at 60 C" in rig.health()["warnings"][0]["text"]
    labels = heat(rig, 69) + rig.labels(300)
    assert (labels.count("sit"), rig.body.torque, rig.health()["healthy"]) == (150, False, True)
    assert "let it cool" in rig.call("robot.enable", on=True)["reason"]
    heat(rig, 55)
    rig.enable()


def test_a_refused_gain_reaches_health_and_does_not_delay_a_relax(rig):
    rig.enable()
    rig.body.refuses = {"gain"}
    rig.loop.motors.reconnect()  # after which the gain is sent again
    rig.tick(20)
    assert (rig.health()["degraded"], codes(rig)) == (True, ["servo.gain_refused"])
    rig.body.refuses = {"gain", "torque"}
    rig.call("robot.relax")
    rig.tick(10)
    rig.body.refuses = {"gain"}
    rig.tick(50)
    assert not rig.body.torque


def test_a_halt_cannot_overwrite_a_relax_that_came_in_the_same_tick(rig):
    rig.enable()
    latch_an_overload(rig)
    read_vitals = rig.body.read_vitals
    rig.body.read_vitals = lambda: (rig.call("robot.relax"), read_vitals())[1]
    rig.tick(52)
    assert not rig.body.torque


def test_a_servo_that_refuses_gains_does_not_keep_the_others_from_going_soft(tmp_path):
    rig = driven_by(tmp_path, 1.0)
    gains = []

    def taken_by_all_but_one(gain):
        gains.append(gain)
        raise BodyFault("the gain was not taken by servo 23", expected="", found="", fix="")

    rig.body.set_gain = taken_by_all_but_one
    rig.loop.motors.reconnect()
    rig.tick(10)
    assert answer(rig, *[57] * 8)[-1] == "held"
    assert gains == [200, 200, 200, 50]
    assert rig.loop.motors.gain_retries.fault


@pytest.mark.parametrize("how", ["refused", "unreachable"])
def test_torque_that_was_on_its_way_at_a_disable_does_not_come_later(rig, how):
    rig.body.refuses = {"torque"}
    rig.call("robot.enable", on=True)
    rig.body.lose_every = int(how == "unreachable")
    rig.tick()
    rig.call("robot.enable", on=False)
    rig.tick(200)
    rig.body.refuses, rig.body.lose_every = set(), 0
    rig.tick(120)
    assert not rig.body.torque


@pytest.mark.parametrize("method", ["init", "rest"])
def test_a_ramp_ends_on_a_bus_that_drops_out_again_and_again(rig, method):
    if method == "rest":
        rig.enable()
    rig.call(f"robot.{method}")
    for _ in range(6):
        rig.tick(70)
        rig.body.lose_every = 1
        rig.tick(6)
        rig.body.lose_every = 0
    assert rig.call("duckboard.status")["phase"] == ("ready" if method == "init" else "relaxed")
