"""The commands that move a robot, and `drive` on a real pseudo-terminal."""

import contextlib
import json
import os
import re
import signal

import psutil
import pytest
from click.testing import CliRunner

from duckboard.cli.driving.steering import HOLD_S, Steering
from duckboard.cli.main import main
from duckboard.client.robot import Robot
from duckboard.policy.synthetic import write_synthetic
from tests.support.agent import running_agent
from tests.support.rig import Rig
from tests.support.terminal import driving, requested
from tests.support.waiting import wait_for

STILL = [0, 0, 0]


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as running:
        yield running


def run(agent, *words, answer=""):
    arguments = [*words, "--socket", str(agent.socket)]
    return CliRunner().invoke(main, arguments, input=answer, catch_exceptions=False)


def status(agent):
    return agent.call("duckboard.status")


def test_enable_do_disable_and_relax_in_a_row(agent):
    assert run(agent, "relax", "--yes").exit_code == 0
    refused = run(agent, "do", "sit_toggle")
    assert refused.exit_code == 1
    assert "run `duckboard enable`" in refused.stderr

    assert json.loads(run(agent, "enable", "--json").stdout)["ok"]
    agent.wait_for(lambda: agent.label() != "held")
    assert run(agent, "do", "sit_toggle").stdout == "sit_toggle: started\n"
    agent.wait_for(lambda: agent.label() == "sit")
    assert "kick_left" in run(agent, "do", "fly").stderr

    assert run(agent, "disable").exit_code == 0
    agent.wait_for(lambda: agent.label() == "held")
    for answer in ("n\n", ""):
        declined = run(agent, "relax", answer=answer)
        assert declined.exit_code == 1
        assert "will drop" in declined.stderr
        assert status(agent)["torque"]
    assert json.loads(run(agent, "relax", "--json", answer="y\n").stdout)["ok"]
    agent.wait_for(lambda: not status(agent)["torque"])


def test_a_skill_that_is_accepted_as_soon_as_the_robot_is_home_runs(tmp_path):
    rig = Rig(tmp_path)
    for _ in range(2):  # the second time, the robot is still home from the first
        rig.call("robot.enable", on=True)
        while not rig.call("robot.policies")["homed"]:
            assert not rig.call("robot.do", skill="kick_left")["accepted"]
            rig.tick()
        assert rig.call("robot.do", skill="kick_left")["accepted"]
        assert rig.labels(1) == ["kick_left"]
        rig.call("robot.enable", on=False)
        rig.tick()


def test_drive_needs_a_terminal(agent):
    done = agent.cli("drive")
    assert done.returncode == 2
    assert "ssh -t" in done.stderr


def test_keys_steer_and_the_space_bar_disables(agent):
    agent.ask("robot.enable", on=False)
    with driving(agent) as terminal:
        assert not status(agent)["enabled"]
        terminal.type("e")
        terminal.shows("[walk]")
        terminal.hold("\x1b[A", [0.3, 0, 0])
        terminal.hold("\x1bOD", [0, 0, 0.9])
        terminal.hold("C", [0, -0.3, 0])
        terminal.type("+++")
        terminal.hold("s", [-0.4, 0, 0])
        terminal.type("\x13 e")  # Ctrl-S must not freeze it, and `e` must not undo the space
        terminal.shows("disabled")
        assert not status(agent)["enabled"]
        assert requested(agent) == STILL


def test_the_robot_stops_once_the_keys_stop_coming(agent):
    with Robot(agent.socket, timeout_s=60) as client:
        steering = Steering(client)
        steering.obey(["w"], now=0)
        steering.obey([], now=HOLD_S - 0.01)
        agent.wait_for(lambda: requested(agent) == [0.3, 0, 0])
        steering.obey([], now=HOLD_S)
        agent.wait_for(lambda: requested(agent) == STILL)

        agent.ask("robot.move", vy=0.1)
        steering.obey([], now=10)
        client.hello()
        agent.wait_for(lambda: requested(agent) == [0, 0.1, 0])


@pytest.mark.parametrize("ending", ["q", "\x03", signal.SIGHUP, signal.SIGTERM], ids=repr)
def test_every_ending_stops_the_robot_and_restores_the_terminal(agent, ending):
    agent.ask("robot.enable", on=True)
    with driving(agent) as terminal:
        terminal.hold("w", [0.3, 0, 0])
        if isinstance(ending, str):
            terminal.type(ending)
        else:
            terminal.process.send_signal(ending)
        assert terminal.ends() == 0
    agent.wait_for(lambda: requested(agent) == STILL)
    assert status(agent)["enabled"] == (ending == "q")


def test_a_terminal_that_hangs_up_disables_the_robot(agent):
    agent.ask("robot.enable", on=True)
    with driving(agent) as terminal:
        terminal.hold("w", [0.3, 0, 0])
        os.dup2(terminal.device, terminal.keys)  # closes the keyboard's end
        assert terminal.process.wait(60) == 0
    agent.wait_for(lambda: requested(agent) == STILL)
    assert not status(agent)["enabled"]


def test_a_daemon_that_falls_silent_finds_a_disable_when_it_wakes(agent):
    agent.ask("robot.enable", on=True)
    with driving(agent) as terminal:
        terminal.hold("w", [0.3, 0, 0])
        agent.process.send_signal(signal.SIGSTOP)
        try:
            assert terminal.ends() == 1
        finally:
            agent.process.send_signal(signal.SIGCONT)
        assert "no daemon answers (timed out)" in terminal.text
    agent.wait_for(lambda: requested(agent) == STILL and not status(agent)["enabled"])


def test_rest_lies_the_robot_down_and_do_waits_for_the_seat(agent):
    agent.enable()
    for _ in range(2):
        assert run(agent, "do", "sit_toggle").exit_code == 0
        agent.wait_for(lambda: status(agent)["policy"] != "walk")
    assert run(agent, "rest").stdout == "at rest: torque is off\n"
    assert (status(agent)["torque"], status(agent)["phase"]) == (False, "relaxed")


@pytest.mark.slow
def test_one_command_walks_the_twin_and_stands_it_up_after_a_fall(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("DUCKBOARD_HOST", "ignored.invalid")
    with driving(None, "--twin", until="[walk]") as terminal:

        def walks_for(metres):
            terminal.type("w")
            return max(map(float, re.findall(r"([\d.]+) m from", terminal.read()))) > metres

        wait_for(lambda: walks_for(0.2))
        assert re.search("[\u2801-\u28ff]{8}", terminal.text)
        terminal.type(" ")  # with no policy, it topples
        terminal.shows("press e to stand it up")
        terminal.type("e")
        terminal.shows("a hand stands the twin up")
        wait_for(lambda: walks_for(0.6))
        terminal.type("q")
        wait_for(lambda: terminal.read() and terminal.process.poll() is not None)
        assert terminal.ends() == 0
    assert not list(tmp_path.glob("duckboard-*"))


@pytest.mark.slow
def test_the_twin_runs_the_given_policy_and_ends_with_a_killed_drive(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    policy = write_synthetic(tmp_path / 'it\'s "new"/policy.onnx')
    with driving(None, "--twin", policy.parent, until="It has fallen") as terminal:
        assert f"The twin, with {policy}" in terminal.text
        children = psutil.Process(terminal.process.pid).children()
        assert children

    def has_ended(child):
        with contextlib.suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(lambda: all(map(has_ended, children)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "width", "error"),
    [("old.onnx", 51, "width is 51, expected 61"), ("caf\udce9.onnx", 61, "not UTF-8")],
    ids=["width", "name"],
)
def test_a_bad_policy_is_refused_and_nothing_stands_in(tmp_path, name, width, error):
    policy = write_synthetic(tmp_path / name, observation_width=width)
    with driving(None, "--twin", policy, until=error) as terminal:
        assert terminal.ends() == 1


@pytest.mark.slow
@pytest.mark.parametrize("words", [["walk.onnx"], ["--twin"]])
def test_the_twin_and_a_robot_are_not_confused(agent, words):
    done = run(agent, "drive", *words)
    assert (done.exit_code, "--twin" in done.stderr.splitlines()[-1]) == (2, True)
