"""The servo port is lent only by a robot that rests, and the command behind it ends cleanly."""

import os
import sys
import threading
from types import SimpleNamespace

import pytest

from duckboard import interpreter
from duckboard.cli.servos import remote
from duckboard.client import motion
from duckboard.client.errors import DaemonUnreachable
from duckboard.paths import Root
from duckboard.release import lending
from duckboard.release.errors import Declined, NotSafe
from duckboard.release.machine import Machine, Timeouts
from tests.support.releases import STATE
from tests.support.robotd import stock_robotd

ACCEPTED = {"accepted": True}


@pytest.fixture
def bench(tmp_path, socket_path, monkeypatch):
    """`answers` holds the daemon's results, and `calls` what systemd was told."""
    monkeypatch.setattr(lending, "_ROBOTD_RESTS_S", 0)
    monkeypatch.setattr(lending, "_LYING_DOWN_S", 0)
    monkeypatch.setattr(motion, "_CONFIRMATION_S", 0)
    (tmp_path / STATE).mkdir(parents=True)
    calls, answers = [], {"robot.rest": ACCEPTED}
    systemd = SimpleNamespace(is_active=lambda _: True, call=lambda verb, _: calls.append(verb))
    timeouts = Timeouts(poll_s=0)
    machine = Machine(Root(tmp_path), systemd, socket_path, timeouts, consent=lambda _: True)

    def lend(called_off=lambda: False):
        with lending.port_lent(machine, called_off):
            return list(calls)

    with stock_robotd(socket_path) as daemon:
        usual = daemon.answer

        def answer(method):
            otherwise = usual(method)
            return {"result": answers[method]} if method in answers else otherwise

        daemon.answer = answer
        yield SimpleNamespace(lend=lend, calls=calls, answers=answers, daemon=daemon)


@pytest.mark.parametrize(("silences", "rests"), [(2, 1), (99, 0)])
def test_a_slow_daemon_rests_the_robot_and_a_dead_one_is_stopped(
    bench, monkeypatch, silences, rests
):
    left = iter(range(silences))

    def ask(socket):
        if next(left, None) is not None:
            raise DaemonUnreachable("slow", expected="an answer", found="timed out", fix="wait")
        return motion.ask_if_safe(socket)

    monkeypatch.setattr(lending, "ask_if_safe", ask)
    assert bench.lend() == ["stop"]
    assert (bench.daemon.calls.count("robot.rest"), bench.calls) == (rests, ["stop", "start"])


@pytest.mark.parametrize(
    "answers",
    [
        {},
        {"robot.rest": {"accepted": False, "reason": "busy"}},
        {"robot.rest": ACCEPTED, "duckboard.status": {"torque": True}},
        {"robot.rest": ACCEPTED, "duckboard.status": {"torque": None, "enabled": False}},
    ],
)
def test_a_robot_that_does_not_rest_keeps_its_daemon(bench, answers):
    bench.answers.clear()
    bench.answers.update(answers)
    with pytest.raises(NotSafe, match="left running"):
        bench.lend()
    assert bench.calls == []


def test_a_silent_servo_does_not_keep_the_technician_away(bench):
    bench.answers["duckboard.status"] = {"torque": None, "enabled": False}
    bench.daemon.health["bus"]["missing"] = [23]
    assert bench.lend() == ["stop"]


def test_ctrl_c_ends_the_wait_for_a_moving_robot(bench):
    bench.daemon.safe = {"safe": False, "reason": "walking"}
    with pytest.raises(Declined, match="called off"):
        bench.lend(lambda: len(bench.daemon.calls) > 2)
    assert (set(bench.daemon.calls), bench.calls) == ({"robot.safeToRestart"}, [])


def attend(monkeypatch, program, *words):
    """The link is cut once the child has said something, and nothing can be written to it."""
    monkeypatch.setattr(interpreter, "duckboard_command", lambda: [sys.executable, "-c", program])
    laptop = SimpleNamespace(
        gone=threading.Event(), interrupted=threading.Event(), next_line=lambda: None
    )

    def write(*_):
        laptop.gone.set()
        raise BrokenPipeError

    monkeypatch.setattr(remote, "os", SimpleNamespace(read=os.read, write=write))
    return remote._attend(words, laptop), laptop.gone.is_set()


def test_a_repair_outlives_a_closed_link(monkeypatch):
    assert attend(monkeypatch, "print('x' * 500_000); exit(2)", "servo", "swap") == (2, True)


def test_a_lost_signal_is_sent_again(monkeypatch):
    program = """from signal import *
pthread_sigmask(SIG_BLOCK, [SIGINT])
print(flush=True)
exit(2 if sigtimedwait([SIGINT], 60) and sigtimedwait([SIGINT], 60) else 0)"""
    assert attend(monkeypatch, program, "selftest") == (2, True)
