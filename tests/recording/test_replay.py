import numpy as np
import pytest
from msgspec import structs

from duckboard.model.metadata import JOINT_ORDER
from duckboard.policy.practice import write_practice
from duckboard.policy.synthetic import write_synthetic
from duckboard.recording.file import encode_recording, load_recording
from tests.support import models
from tests.support.policy_sets import only_walk, write_set
from tests.support.recordings import record, rehearse, run, simulated_fall, sway
from tests.support.rig import Rig


def rewritten(folder, recording, **changes):
    (folder / "changed").write_bytes(encode_recording(structs.replace(recording, **changes)))
    return folder / "changed"


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["../trained/walk.onnx", "exporters/rsl_rl_lstm.onnx"])
def test_a_simulated_fall_leaves_a_recording_that_replays_within_1e_5(shared, tmp_path, policy):
    policy = shared / "policies" / policy
    path = simulated_fall(shared, tmp_path, policy)
    ticks, report = load_recording(path).ticks, rehearse(policy, path)
    assert path.name == "000001-fall.npz"
    assert (report["ok"], report["recording"]["reproduced"]) == (True, True)
    recorded = ticks["actions"][ticks["digest"] != ""]
    assert np.ptp(recorded, axis=0).min() > 0.01
    assert np.abs(report["actions"] - recorded).max() <= 1e-5


@pytest.fixture(scope="module")
def long_walk(tmp_path_factory):
    """LSTMs that ran since before the ring begins: walk, a kick, walk, a blind gap, walk."""
    folder = tmp_path_factory.mktemp("long_walk")
    write_set(folder / "set", recurrent=True)
    rig = Rig(folder)
    rig.enable()
    sway(rig, 1620, vx=0.2)
    rig.call("robot.do", skill="kick_left")
    sway(rig, 60, vx=0.2)
    rig.body.sample.imu_ready = False
    rig.tick(3)
    rig.body.sample.imu_ready = True
    sway(rig, 30, vx=0.2)
    return folder / "set", record(rig)


@pytest.mark.slow
def test_an_lstm_starts_from_a_checkpoint_and_afresh_after_another_network(long_walk):
    policies, path = long_walk
    recording, report = load_recording(path), rehearse(policies / "velstand.onnx", path)
    ticks, summary = recording.ticks, report["recording"]
    assert not ticks["zeroed"][0]
    assert summary["unknown_state_steps"] == summary["rows"][0] == min(recording.checkpoints) + 1
    assert summary["unknown_state_steps"] + report["steps"] == sum(ticks["label"] == "walk")
    assert report["actions"] == ticks["actions"][summary["rows"]].tolist()
    kick = rehearse(policies / "ball_kick_left.onnx", path)
    assert kick["actions"] == ticks["actions"][ticks["label"] == "kick_left"].tolist()
    assert kick["steps"] == 25


def test_without_checkpoints_the_replay_begins_at_a_zeroed_state(long_walk, tmp_path):
    policies, path = long_walk
    recording = load_recording(path)
    bare = rewritten(tmp_path, recording, checkpoints={})
    summary = rehearse(policies / "velstand.onnx", bare)["recording"]
    assert summary["rows"][0] == np.flatnonzero(recording.ticks["label"] == "kick_left")[-1] + 1
    assert summary["max_difference"] == 0

    early = {name: values[:100] for name, values in recording.ticks.items()}
    rewritten(tmp_path, recording, checkpoints={}, ticks=early)
    assert "holds no state" in run("rehearse", policies / "velstand.onnx", bare).stderr
    rewritten(tmp_path, recording, checkpoints={5: np.zeros(3)})
    assert "does not fit" in run("rehearse", policies / "velstand.onnx", bare).stderr


@pytest.mark.slow
def test_another_policy_answers_the_same_observations_joint_by_joint(long_walk, tmp_path):
    ticks = load_recording(long_walk[1]).ticks
    other = write_synthetic(tmp_path / "other.onnx", seed=7, recurrent=True)
    rows = np.flatnonzero(ticks["digest"] != "")
    resets = np.flatnonzero(ticks["zeroed"][rows])
    answers = models.drive_directly(other, ticks["observations"][rows], resets)
    differences = np.abs(answers - ticks["actions"][rows])

    report = rehearse(other, long_walk[1])
    summary = report["recording"]
    assert (report["ok"], summary["same_policy"], summary["reproduced"]) == (True, False, None)
    assert report["actions"] == answers.tolist()
    assert [network["label"] for network in summary["networks"]] == ["walk", "kick_left"]
    text = run("rehearse", other, long_walk[1]).stdout.splitlines()[-14:]
    for name, joint, column, line in zip(
        JOINT_ORDER, summary["joints"], differences.T, text, strict=True
    ):
        assert joint["joint"] == name == line.split()[0]
        assert joint["max_difference"] == pytest.approx(column.max(), abs=1e-6)
        assert joint["rms_difference"] == pytest.approx(np.sqrt(np.mean(column**2)), abs=1e-6)
        assert joint["max_at_s"] == pytest.approx(rows[column.argmax()] / 50)
        assert f"{joint['max_difference']:.3f}" in line


def test_a_label_compares_one_of_the_robots_policies_with_another(long_walk):
    policies, path = long_walk
    report = rehearse(policies / "velstand.onnx", path, "--label", "Kick_Left")
    assert (report["steps"], report["recording"]["same_policy"]) == (25, False)
    done = run("rehearse", policies / "velstand.onnx", path, "--label", "run")
    assert done.exit_code == 1
    assert "one of: kick_left, walk" in done.stderr
    assert run("rehearse", policies / "velstand.onnx", "--label", "walk").exit_code == 2


def test_a_step_that_failed_on_the_robot_fails_again_and_the_rest_follow(short_walk):
    report = rehearse(*short_walk)
    (failure,) = report["recording"]["failures"]
    assert (report["recording"]["reproduced"], failure["on_robot_too"]) == (True, True)
    assert "gyro block" in failure["message"]
    assert [row is None for row in report["actions"]] == [False] * 20 + [True] + [False] * 20


def test_actions_that_differ_by_more_than_the_tolerance_fail(short_walk, tmp_path):
    policy, path = short_walk
    recording = load_recording(path)
    recording.ticks["actions"][-1, 3] += 3e-5
    done = run("rehearse", policy, rewritten(tmp_path, recording))
    assert done.exit_code == 1
    assert "NOT reproduced: the same policy, at most 3e-05 off" in done.stdout


def test_a_recording_of_a_robot_that_only_held_says_so(short_walk, tmp_path):
    path = record(Rig(tmp_path, only_walk(short_walk[0])))
    done = run("rehearse", short_walk[0], path)
    assert done.exit_code == 1
    assert f"{path}: has no step of a policy" in done.stderr


def test_all_steps_compares_a_recorded_policy_with_the_others_too(long_walk):
    policies, path = long_walk
    summary = rehearse(policies / "ball_kick_left.onnx", path, "--all-steps")["recording"]
    assert {network["label"] for network in summary["networks"]} == {"walk", "kick_left"}
    assert summary["reproduced"] is None


def test_the_step_that_ran_away_is_recorded_and_replays(tmp_path):
    wild = write_practice(tmp_path / "wild.onnx", action_factors=100)
    rig = Rig(tmp_path, only_walk(wild))
    rig.enable()
    assert rig.labels(30, vx=0.3)[-1] != "walk"
    assert rehearse(wild, record(rig))["recording"]["reproduced"]
