import contextlib
import fcntl
import io
import json
import math
import os
import pty
import re
import signal
import struct
import subprocess
import termios

import pytest
from rich.console import Console

from duckboard import robot
from duckboard.cli.views.monitor_screen import screen
from duckboard.client.robot import Robot
from duckboard.client.snapshot import Snapshot
from duckboard.client.watch import Watch
from duckboard.doctor.monitor import troubled_joints
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol.state import State
from tests.support.agent import running_agent
from tests.support.commands import DUCKBOARD
from tests.support.policy_sets import only_walk
from tests.support.recordings import run
from tests.support.robotd import stock_robotd
from tests.support.waiting import wait_for

HOSTILE = "[red]x[/red] \x1b]0;title\x07"
ONLY_QUESTIONS = {"hello", "robot.health", "robot.policies", "robot.subscribe"}


@pytest.fixture
def robotd(socket_path):
    with stock_robotd(socket_path) as robotd:
        robotd.state["safety"]["gravity"] = [0.5, 0, -math.sqrt(0.75)]
        robotd.state["joints"][3] += 0.25
        yield robotd


def drawn(glance, width=80, recent=()):
    console = Console(file=io.StringIO(), width=width, height=24)
    console.print(screen(glance, width, recent))
    return console.file.getvalue()


def test_in_a_pipe_it_prints_plain_lines_from_robotds_fields_alone(robotd):
    slots, line = run("monitor", "--socket", robotd.socket_path, "--count", 1).stdout.splitlines()
    assert slots.startswith("slots: walk=velstand.onnx stand=off sitstand=alpha_sitstand.onnx")
    assert line[9:].split(" | ") == [
        "policy walk",
        "tilt 30 deg",
        "loop 50.0 of 50 Hz, 2 missed",
        "battery 7.80 V, 75 %",
        "motors 41 C (left_knee)",
        "cpu 52 C",
        "furthest from target left_knee +0.250 rad",
        "healthy",
    ]
    assert set(robotd.calls) == ONLY_QUESTIONS


@pytest.mark.slow
def test_it_follows_our_agent_too(tmp_path):
    with running_agent(tmp_path, only_walk(write_synthetic(tmp_path / "walk.onnx"))) as agent:
        with contextlib.closing(Watch(lambda: Robot(agent.socket))) as watch:
            watch.start()
            glance = wait_for(lambda: (now := watch.glance()).state and now)
        document = json.loads(
            run("monitor", "--socket", agent.socket, "--json", "--count=1").stdout
        )
    assert re.search(r"policy +held +tilt +0 deg", drawn(glance))
    assert len(document["health"]["motors"]["temps_c"]) == robot.JOINT_COUNT
    assert (document["schema_version"], document["hello"]["daemon"]) == (1, "duckboard")


def test_the_screen_fits_80_by_24_at_its_fullest_and_text_stays_text(robotd):
    robotd.health |= {"healthy": False, "degraded": True, "reason": HOSTILE + " long" * 200}
    for slot in robotd.policies["slots"]:
        slot |= {"path": "/p/[bold]" + "x" * 99, "error": f"/p/x: {HOSTILE * 9}"}
    robotd.state["joints"][0] = None
    text = drawn(Snapshot.read(vars(robotd)))
    lines = text.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert all(line.isascii() and line.isprintable() for line in lines)
    assert lines[0].startswith(r"degraded: [red]x[/red] \x1b]0;title\x07")
    assert all(name in text for name in (*robot.JOINT_NAMES, "[bold]x", "roulade", "error: [red]"))
    assert re.search(r"left_knee +\+0.245 +-0.005 +\+0.250 +- +41 ", text)
    assert re.search(r"left_hip_yaw +- +\+0.000 +- ", text)


@pytest.mark.parametrize("width", [40, 45, 79])
def test_a_phone_gets_every_figure_whole(robotd, width):
    text = drawn(Snapshot.read(vars(robotd)), width)
    assert max(map(len, text.splitlines())) <= width
    assert all(name in text for name in (*robot.JOINT_NAMES, "2 missed", "41 C (left_knee)"))
    assert re.search(r"left_knee +\+0.245 +(-0.005 +)?\+0.250 +- +41", text)
    assert re.search(r"sitstand +alpha_sitstand", text)


@pytest.mark.parametrize("width", [40, 80])
def test_each_joint_has_its_rms_current_and_its_temperature(robotd, width):
    robotd.health["motors"]["temps_c"] = list(range(30, 45))
    recent = [
        State.read({**robotd.state, "currents_ma": [ma] * 14 + [None]}) for ma in (1700, -100)
    ]
    text = drawn(Snapshot.read(vars(robotd)), width, recent)
    assert re.search(r"left_knee .* \+0.250 +1204 +33 ", text)
    assert re.search(r"right_ankle .* - +44 ", text)


def test_under_a_policy_only_a_joint_that_does_not_follow_is_red(robotd):
    def state(step):
        targets = [0.5 * math.sin(step)] * robot.JOINT_COUNT
        joints = [0.1 * math.sin(step - 1)] * robot.JOINT_COUNT
        joints[3] = 0.0
        return State.read({"policy": "walk", "joints": joints, "targets": targets})

    recent = list(map(state, range(12)))
    assert troubled_joints(Snapshot(state=recent[-1]), recent) == {"left_knee"}
    assert troubled_joints(Snapshot.read(vars(robotd)), []) == set()
    robotd.state["policy"] = "held"
    robotd.health["motors"]["hardware_errors"] = {"34": ["overload"]}
    assert troubled_joints(Snapshot.read(vars(robotd)), []) == {"left_knee", "mouth"}


def test_a_daemon_that_has_measured_nothing_yet_still_gets_a_screen():
    text = drawn(Snapshot.read({"health": {"healthy": False, "reason": "no tick yet"}}))
    assert "unhealthy: no tick yet" in text
    assert "no state frames" in text


def test_with_no_daemon_it_ends_at_once(socket_path):
    done = run("monitor", "--socket", socket_path)
    assert done.exit_code == 1
    assert "no daemon answers" in done.stderr


@pytest.mark.parametrize(("no_color", "ending"), [("", signal.SIGINT), ("1", signal.SIGTERM)])
def test_a_terminal_gets_a_live_screen_that_outlasts_a_restart(socket_path, no_color, ending):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    shown = bytearray()

    def wait_to_see(text):
        start = len(shown)
        while text not in shown[start:]:
            shown.extend(os.read(ours, 65536))

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, ours)
        with stock_robotd(socket_path):
            env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
            command = [*DUCKBOARD, "monitor", "--socket", socket_path]
            process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env)
            stack.callback(process.kill)
            os.close(theirs)
            wait_to_see(b"right_ankle")
        wait_to_see(b"no daemon answers")
        with stock_robotd(socket_path) as robotd:
            robotd.state["policy"] = "kick_left_again"
            wait_to_see(b"kick_left_again")
            process.send_signal(ending)
            wait_to_see(b"\x1b[?25h")  # the cursor is back
            assert process.wait() == 0
    assert bool(re.search(rb"\x1b\[(\d;)?3\dm", shown)) == (not no_color)
