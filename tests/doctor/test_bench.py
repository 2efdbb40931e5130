import json
from unittest import mock

import numpy as np
import pytest

from duckboard.client.motion import RobotMoving, require_still
from duckboard.policy import runtime
from duckboard.policy.runtime import PRODUCTION, SessionTuning
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol.state import State
from duckboard.replay.bench import Bench, Timing, budget, judge_tunings, loop_jitter_ms
from tests.support.policy_sets import DEFAULT_FILES, only_walk, write_set
from tests.support.recordings import run
from tests.support.rig import shared_gate
from tests.support.robotd import stock_robotd


@pytest.fixture
def robotd(socket_path, tmp_path):
    with stock_robotd(socket_path, write_set(tmp_path)) as robotd:
        yield robotd


@pytest.fixture
def walk(tmp_path):
    return write_synthetic(tmp_path / "walk.onnx")


class LateClock:
    """Each sleep lasts 3 ms too long."""

    now = 0.0

    def sleep(self, seconds):
        self.now += seconds + 0.003


def test_it_times_each_slot_that_robotd_runs_and_goes_on_after_a_bad_one(robotd, tmp_path):
    (tmp_path / DEFAULT_FILES["roulade"]).write_text("not a model")
    done = run("bench", "--socket", robotd.socket_path, "--steps", 3, "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["ok"], list(result["errors"])) == (1, False, ["roulade"])
    assert [slot["slot"] for slot in result["slots"]] == list(DEFAULT_FILES)[:-1]
    step_ms = max(slot["latency_ms"]["p99"] for slot in result["slots"])
    jitter_ms = result["jitter_ms"]["daemon"]["p99"]
    assert result["budget"]["left_ms"] == pytest.approx(20 - 8 - step_ms - jitter_ms)
    questions = {"robot.safeToRestart", "robot.health", "robot.policies", "robot.subscribe"}
    assert set(robotd.calls) == {*questions, "hello", "duckboard.status"}


def test_compare_opens_sessions_with_each_setting(walk, tmp_path, socket_path, monkeypatch):
    opened, real = [], runtime.session_options

    def session_options(tuning):
        options = real(tuning)
        opened.append((options.intra_op_num_threads, options.graph_optimization_level.name))
        return options

    monkeypatch.setattr(runtime, "session_options", session_options)
    (tmp_path / "robotd.toml").write_text(only_walk(walk))
    options = ("--socket", socket_path, "--config", tmp_path / "robotd.toml", "--steps", 2)
    text = run("bench", "--compare", *options).stdout
    pinned = (1, "ORT_ENABLE_LAYOUT")
    others = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")
    threaded = [(2, "ORT_ENABLE_LAYOUT"), (4, "ORT_ENABLE_LAYOUT")]
    assert opened == [pinned, *threaded, *((1, level) for level in others), pinned]
    assert "of 20 ms are left" in text.splitlines()[0]
    assert all(words in text for words in ("4 threads, level3", "the pinned settings are"))
    assert "one of: walk" in run("bench", "--slot", "stand", *options).stderr


def test_it_refuses_while_the_robot_moves(robotd):
    robotd.safe = {"safe": False, "reason": "the robot is walking"}
    done = run("bench", "--socket", robotd.socket_path)
    assert (done.exit_code, done.stdout, robotd.calls) == (1, "", ["robot.safeToRestart"])
    assert "refused: the robot is walking" in done.stderr


def test_it_refuses_when_the_daemon_cannot_be_asked(robotd, monkeypatch):
    monkeypatch.setattr(robotd, "answer", mock.Mock(side_effect=ConnectionError))
    done = run("bench", "--socket", robotd.socket_path)
    assert done.exit_code == 1
    assert "cannot tell whether the robot is moving" in done.stderr


def test_it_stops_when_the_robot_starts_to_move(robotd, walk):
    clock = LateClock()

    def guard():
        robotd.safe = {"safe": clock.now < 1}
        require_still(robotd.socket_path)

    with pytest.raises(RobotMoving):
        Bench(50, 500, guard, lambda: clock.now, clock.sleep).time(shared_gate().validate(walk))
    assert 1 <= clock.now < 1.3


def test_steps_are_paced_on_absolute_deadlines_and_lateness_is_counted(walk):
    clock = LateClock()
    timing = Bench(50, 100, int, lambda: clock.now, clock.sleep).time(shared_gate().validate(walk))
    assert clock.now == pytest.approx(2.003)
    assert timing.late_ms == pytest.approx([3] * 100)


def test_the_daemons_jitter_is_each_periods_distance_from_the_nominal_one():
    states = [State.read({"t": time_s}) for time_s in (0, 0.02, 0.045, 0.061, 0.081)]
    assert loop_jitter_ms(states, 50) == pytest.approx({"p50": 0, "p95": 5, "p99": 5, "max": 5})
    assert loop_jitter_ms([], 50) is None


@pytest.mark.parametrize(
    ("hz", "step_ms", "left_ms", "verdict"),
    [(50, 1, 10, "ok"), (50, 7, 4, "tight"), (50, 12, -1, "too slow"), (100, 2, -1, "too slow")],
)
def test_the_verdict_follows_what_is_left(hz, step_ms, left_ms, verdict):
    left = budget(hz, step_ms, jitter_ms=1)
    assert (left["left_ms"], left["verdict"]) == (left_ms, verdict)


@pytest.mark.parametrize(
    ("p50", "p99", "confirmed"), [(0.7, 1.5, False), (0.95, 1.5, True), (0.7, 9, True)]
)
def test_only_a_clearly_faster_setting_refutes_the_pinned_one(p50, p99, confirmed):
    def timing(tuning, p50, p99, action=0.0):
        return Timing(tuning, {"p50": p50, "p99": p99}, 1, [], np.float32([action]))

    rival = timing(SessionTuning(threads=2), p50, p99, 0.5)
    judged = judge_tunings([timing(PRODUCTION, 1.3, 2), rival, timing(PRODUCTION, 1, 2)])
    assert judged["confirmed"] == confirmed
    assert [row["max_action_difference"] for row in judged["settings"]] == [0, 0.5, 0]
