"""Each row of the network table: label, command, scale, gain and duration, on a fake clock."""

import json
import math

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import Vitals
from tests.support.policy_sets import write_set
from tests.support.rig import Rig

# With no filters, each target shows its scale, and each observation its command.
UNFILTERED = (
    "[control]\ncmd_alpha = 1\nhead_alpha = 1\n[policy]\nhead_lowpass = 1\nlegs_lowpass = 1\n"
)
STAND = 'stand = "roller.onnx"\nstanding_action_scale = 0.6\n'
HEAD, ZERO = [0.1, 0.2, 0.3, 0.4], [0.0] * 10
HEAD_ONLY = [*HEAD, 0, 0, 0, 0, 0, 0]


def driving(tmp_path, more=""):
    rig = Rig(tmp_path, UNFILTERED + more)
    rig.call("robot.head", **dict(zip(robot.JOINT_NAMES[5:9], HEAD, strict=True)))
    rig.enable()
    return rig


def row(rig, **twist):
    """One tick, as (label, role, the command that the network saw, scale, gain)."""
    (frame,) = rig.tick(**twist)
    offsets = np.delete(np.subtract(frame["targets"], robot.HOME_POSE), robot.MOUTH)
    (scale,) = set(np.round(offsets / rig.controller.frame.action, 6))
    assert rig.body.gain == frame["safety"]["gain"]
    command = pytest.approx(rig.observation[48:])
    return frame["policy"], rig.controller.stepped.role, command, scale, rig.body.gain


def rows(rig, count, **twist):
    return [row(rig, **twist) for _ in range(count)]


def do(rig, skill):
    answer = rig.call("robot.do", skill=skill)
    return answer.get("reason", answer["accepted"])


def test_walk(tmp_path):
    rig = driving(tmp_path)
    twist = {"vx": 0.3, "vy": -0.1, "vyaw": 1}
    assert row(rig, **twist) == ("walk", "walk", [0.3, -0.1, 1, *HEAD_ONLY], 0.9, 200)
    assert row(rig, vx=0) == ("walk", "walk", [0, 0, 0, *HEAD_ONLY], 0.9, 200)


def test_roller_mode_walks_and_picks_with_its_own_scale_and_period(tmp_path):
    rig = driving(tmp_path, 'mode = "roller"')
    assert row(rig, vx=0.3)[3] == 0.8
    do(rig, "ground_pick")
    assert [(r[0], r[3]) for r in rows(rig, 106)] == [("ground_pick", 0.8)] * 105 + [("walk", 0.8)]


def test_stand_takes_a_small_twist(tmp_path):
    rig = driving(tmp_path, STAND)
    assert row(rig, vx=0.05) == ("stand", "stand", [0.05, 0, 0, *HEAD_ONLY], 0.6, 160)
    assert row(rig, vx=0.04, vyaw=0.04)[0] == "walk"


@pytest.mark.parametrize(("config", "expected"), [(STAND, ("stand", 0.6)), ("", ("walk", 0.9))])
def test_a_body_pose_zeroes_the_twist(tmp_path, config, expected):
    rig = driving(tmp_path, config)
    rig.call("robot.pose", z=-0.02, roll=0.1, pitch=0.2)
    label, _, command, scale, _ = row(rig, vx=0.3)
    assert (label, scale) == expected
    assert command == [0, 0, 0, *HEAD, 0, 0, -0.02, 0.1, 0.2, 0]
    rig.call("robot.pose", active=False)
    assert row(rig, vx=0.3)[:3] == ("walk", "walk", [0.3, 0, 0, *HEAD_ONLY])


@pytest.mark.parametrize(("config", "rise_gain"), [(STAND, 160), ("", 200)])
def test_sit_and_rise(tmp_path, config, rise_gain):
    rig = driving(tmp_path, config)
    do(rig, "sit_toggle")
    assert rows(rig, 200, vx=0.3) == [("sit", "sitstand", [1, 0, 0, *HEAD_ONLY], 1, 200)] * 200
    assert rig.call("robot.policies")["sitting"]
    do(rig, "sit_toggle")
    rise = rows(rig, 25, vx=0.3)
    assert "standing up" in do(rig, "sit_toggle")
    rise += rows(rig, 25, vx=0.3)
    assert rise == [("rise", "sitstand", [0, 0, 0, *HEAD_ONLY], 1, rise_gain)] * 50
    assert row(rig, vx=0.3)[0] == "walk"


def test_the_ground_pick_follows_its_phase_and_blocks_skills(tmp_path):
    rig = driving(tmp_path, "ground_pick_gain_ratio = 0.5\nground_pick_action_scale = 0.7")
    do(rig, "ground_pick")
    for tick in range(140):
        twist = [math.cos(math.tau * tick / 200), math.sin(math.tau * tick / 200), 0]
        assert row(rig, vx=0.3) == ("ground_pick", "ground_pick", twist + ZERO, 0.7, 100)
        assert do(rig, "roulade") == "a ground pick is running"
    assert row(rig)[0] == "walk"


@pytest.mark.parametrize(("config", "scale", "gain"), [(STAND, 0.6, 160), ("", 0.9, 200)])
def test_a_kick_is_standing_tuned_where_stand_is_loaded(tmp_path, config, scale, gain):
    rig = driving(tmp_path, config)
    do(rig, "kick_left")
    assert rows(rig, 25, vx=0.3) == [("kick_left", "kick_left", [0, 0, 0, *ZERO], scale, gain)] * 25
    assert row(rig, vx=0.3)[0] == "walk"


BOW = (
    '[[policy.skill]]\nname = "bow"\npath = "roulade.onnx"\nduration = 0.2\ncommand = [1, -1, 0]\n'
)


def test_a_skill_unwinds(tmp_path):
    rig = driving(tmp_path, STAND + BOW + "unwind = [0.01, 0, 0]\nunwind_s = 0.1")
    do(rig, "bow")
    assert rows(rig, 10) == [("bow", "skill bow", [1, -1, 0, *ZERO], 0.9, 200)] * 10
    assert rows(rig, 5) == [("bow:unwind", "skill bow", [0.01, 0, 0, *ZERO], 0.6, 160)] * 5
    assert row(rig)[0] == "stand"


def test_a_skills_own_scale_and_gain_win(tmp_path):
    rig = driving(tmp_path, STAND + BOW + "params = { action_scale = 0.25, gain_ratio = 1.5 }")
    do(rig, "bow")
    assert row(rig)[3:] == (0.25, 300)


def test_a_running_skill_blocks_all_others(tmp_path):
    rig = driving(tmp_path)
    assert do(rig, "kick_left") is True
    assert do(rig, "kick_right") == "kick_left is still running"
    rig.tick()
    others = ("kick_left", "ground_pick", "roulade", "sit_toggle")
    assert {do(rig, skill) for skill in others} == {"kick_left is still running"}
    assert rig.labels(25) == ["kick_left"] * 24 + ["walk"]


@pytest.mark.parametrize(("asked_after", "ticks"), [(42, 50), (43, 100), (50, 100)])
def test_a_chaining_skill_restarts_if_asked_in_its_last_150_ms(tmp_path, asked_after, ticks):
    write_set(tmp_path / "set", recurrent=True)
    rig = driving(tmp_path)
    do(rig, "roulade")
    first = rig.loop.ring.count
    labels = rig.labels(asked_after)
    assert do(rig, "roulade") is True
    labels += rig.labels(101 - asked_after)
    assert labels.count("roulade") == ticks
    assert [tick for tick in range(100) if rig.loop.ring.mark(first + tick).zeroed] == [0, 50]


def test_timings_and_skills_come_from_the_manifest(tmp_path):
    entries = [
        {"file": "alpha_sitstand.onnx", "unwind_s": 0.2, "command": {"encoding": "posture_flag"}},
        {"file": "x.onnx", "action_scale": 0.5, "command": {"period_s": 1, "end_phase": 0.5}},
        {"file": "roulade.onnx", "name": "hop", "kind": "episodic", "duration_s": 0.1},
    ]
    entries[2] |= {"action_scale": 0.3, "unwind_s": 0.04, "command": {"idle": [0, 1, 0]}}
    (write_set(tmp_path / "set") / "manifest.json").write_text(json.dumps({"policies": entries}))
    rig = driving(tmp_path)
    do(rig, "ground_pick")
    assert [r[3] for r in rows(rig, 26)] == [0.5] * 25 + [0.9]
    do(rig, "hop")
    assert rows(rig, 7)[4:6] == [
        ("hop", "skill hop", [0, 0, 0, *ZERO], 0.3, 200),
        ("hop:unwind", "skill hop", [0, 1, 0, *ZERO], 0.3, 200),
    ]
    rig.tick()
    for _ in range(2):
        do(rig, "sit_toggle")
        labels = rig.labels(100)
    assert labels.count("rise") == 10
    assert "this robot has: hop, ground_pick, sit_toggle" in do(rig, "roulade")


@pytest.mark.parametrize(
    ("config", "volts", "supply"),
    [("", 8.0, 8.0), ("", 12.0, 9.5), ("voltage_adapt = false", 8, 7.4)],
)
def test_the_scale_adapts_to_the_supply(tmp_path, config, volts, supply):
    rig = driving(tmp_path, config)
    rig.body.vitals = Vitals(volts, (30.0,) * 15)
    rig.labels(50 * 100)
    assert row(rig)[3] == pytest.approx(0.9 * 7.4 / supply, abs=1e-4)


def test_a_skill_is_refused_until_the_robot_is_enabled_and_home(tmp_path):
    rig = Rig(tmp_path)
    assert "not enabled" in do(rig, "roulade")
    rig.call("robot.enable", on=True)
    rig.tick(50)
    assert "home pose" in do(rig, "roulade")
