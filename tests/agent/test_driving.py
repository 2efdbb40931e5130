"""The commands that move a robot, and `drive` on a real pseudo-terminal."""

import contextlib
import json
import os
import select
import signal
import subprocess
import termios

import pytest
from click.testing import CliRunner

from duckboard.cli.main import main
from duckboard.cli.steering import HOLD_S, Steering
from duckboard.client.connection import Connection
from duckboard.client.robot import Robot
from tests.support.agent import running_agent
from tests.support.commands import DUCKBOARD
from tests.support.rig import Rig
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


def requested(agent):
    """The deadman leaves this as it was, so only a stop can zero it."""
    with Connection(agent.socket, 60) as client:
        return next(client.states())["move"]["requested"]


class Terminal:
    def __init__(self, agent):
        self.agent, self.text = agent, ""
        self.keys, self.device = os.openpty()
        self.settings = termios.tcgetattr(self.device)
        # setsid makes it the controlling terminal, so that a hang-up sends a real SIGHUP.
        command = ["setsid", "--ctty", *DUCKBOARD, "drive", "--socket", agent.socket]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        self.process = subprocess.Popen(command, **streams)

    def type(self, keys):
        os.write(self.keys, keys.encode())

    def read(self):
        while select.select([self.keys], [], [], 0)[0]:
            self.text += os.read(self.keys, 4096).decode()
        return self.text

    def shows(self, text):
        wait_for(lambda: text in self.read(), explain=self.read)

    def hold(self, key, twist):
        wait_for(lambda: self.type(key) or requested(self.agent) == twist, explain=self.read)

    def ends(self):
        code = self.process.wait(60)
        assert "Traceback" not in self.read()
        assert termios.tcgetattr(self.device) == self.settings
        return code


@contextlib.contextmanager
def driving(agent):
    terminal = Terminal(agent)
    try:
        terminal.shows("speed 2 of 3")
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keys)
        os.close(terminal.device)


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
