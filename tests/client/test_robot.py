"""The public client, against a real agent and a stand-in for robotd."""

import contextlib
import itertools
import re
import socket
import subprocess
import sys

import numpy as np
import pytest

import duckboard
from duckboard import CallFailed, DaemonUnreachable, NoDaemon, Refused, Robot, UnknownMethod
from duckboard.agent.rpc.server import MAX_CONNECTIONS
from duckboard.client.motion import ask_if_safe, require_still
from duckboard.paths import LIVE
from duckboard.policy.synthetic import write_synthetic
from duckboard.release import health
from duckboard.release.errors import NotSafe
from duckboard.release.machine import Machine, Timeouts
from tests.support.agent import running_agent
from tests.support.commands import CHECKOUT
from tests.support.robotd import stock_robotd

PAGE = (CHECKOUT / "docs/python.md").read_text()


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as agent:
        yield agent


def requested(agent):
    with agent.robot() as robot:
        return next(robot.states()).move.requested


def test_importing_the_package_imports_nothing_heavy_and_the_client_no_numpy():
    script = (
        "import sys, duckboard; assert not any(m.startswith('duckboard.') for m in sys.modules); "
        "duckboard.Robot; assert not {'numpy', 'asyncio', 'click', 'subprocess'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_help_and_the_bare_package_import_none_of_the_work():
    script = """
import sys, duckboard
assert "typing" not in sys.modules
from duckboard.cli.main import main
main(["--help"], standalone_mode=False)
work = "client protocol agent control doctor recording config.layers".split()
work += ["bodies.body", "bodies.twin", "bodies.bus.port", "trial.run"]
early = {"numpy", "tomlkit", "asyncio", *(f"duckboard.{name}" for name in work)} & set(sys.modules)
assert not early, early
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_agent_starts_without_what_only_a_change_needs():
    script = """
import sys, duckboard.agent.daemon
early = {"tomlkit", "urllib3", "duckboard.trial", "duckboard.client"} & set(sys.modules)
assert not early, early
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_page_names_all_that_is_public():
    methods = [name for name in vars(Robot) if not name.startswith("_")]
    named = set(re.findall(r"`(?:duckboard\.)?(\w+)", PAGE))
    assert {*duckboard.__all__, *methods} - named == set()
    assert all(hasattr(duckboard, name) for name in duckboard.__all__)


@pytest.mark.slow
def test_the_pages_examples_run(agent, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_synthetic(tmp_path / "policy.onnx")
    for example in re.findall(r"(?s)```python\n(.*?)```", PAGE):
        exec(example.replace("/run/robotd.sock", str(agent.socket)).replace("500", "130"), {})
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("homing (", "walk (", "policy.missing", "False ("))


def test_a_refusal_carries_the_daemons_code_and_fault(agent):
    with agent.robot() as robot:
        with pytest.raises(Refused) as no_file:
            robot.load_policy("walk", "/no/such.onnx")
        with pytest.raises(Refused) as no_slot:
            robot.load_policy("fly", "none")
    assert (no_file.value.blame, no_file.value.fault.path) == ("file", "/no/such.onnx")
    assert (no_slot.value.reason_code, no_slot.value.fault) == ("slot.unknown", None)


def test_leaving_the_block_stops_its_own_twist_and_no_other(agent):
    with contextlib.suppress(KeyboardInterrupt), agent.robot() as robot:
        robot.move(vx=np.float32(0.25))
        agent.wait_for(lambda: requested(agent) == (0.25, 0, 0))
        raise KeyboardInterrupt
    agent.wait_for(lambda: requested(agent) == (0, 0, 0))
    agent.ask("robot.move", vy=0.1)
    with agent.robot() as robot:
        robot.health()
    agent.wait_for(lambda: requested(agent) == (0, 0.1, 0))


@pytest.mark.parametrize("speed", [float("nan"), float("inf"), 1e4])
def test_a_twist_that_the_daemon_would_drop_is_an_error(agent, speed):
    with agent.robot() as robot, pytest.raises(ValueError, match="vyaw"):
        robot.move(vyaw=speed)


def test_each_method_speaks_the_agents_params(agent):
    with agent.robot() as robot:
        assert robot.look(1, 1, 0).head.head_yaw > 0
        assert robot.head(head_yaw=0.2).accepted
        assert robot.pose(z=-0.01, active=False).accepted
        assert robot.mouth(0.5).accepted
        assert robot.init().accepted
        assert robot.set_skill("bow", path=agent.policy_dir / "roulade.onnx", duration=1).accepted
        agent.settle()
        assert "bow" in [skill.name for skill in robot.skills().skills]
        assert robot.remove_skill("bow").accepted
        assert robot.set_mode("walk").accepted
        assert robot.reset_policy().accepted
        assert robot.reload_policies().accepted
        assert robot.relax().accepted
        assert robot.record().is_file()


def test_a_call_between_two_frames_loses_none(agent):
    with agent.robot() as robot:
        states = robot.states()
        next(states)
        with agent.robot() as other:
            later = [state.t_ns for state in itertools.islice(other.states(), 5)]
        robot.health()
        seen = [s.t_ns for s in itertools.takewhile(lambda s: s.t_ns <= later[-1], states)]
    assert set(later) <= set(seen)


def test_it_works_against_robotd(socket_path):
    with stock_robotd(socket_path), Robot(str(socket_path)) as robot:
        assert (robot.hello().daemon, robot.health().healthy) == ("robotd", True)
        assert (robot.status(), robot.policies().pending) == (None, None)
        assert next(robot.states()).policy == "walk"
        with pytest.raises(UnknownMethod):
            robot.record()


@pytest.mark.parametrize("host", ["-oProxyCommand=x", "me@-x", "a b", "a;b", "$(x)", "a\n"])
def test_a_host_is_never_an_option_or_a_command(host, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(duckboard.Fault) as refusal:
        Robot(host=host)
    assert refusal.value.code == "host.invalid"


def test_only_a_socket_on_which_nothing_listens_means_no_daemon(socket_path):
    assert ask_if_safe(socket_path) is None
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(socket_path))
        assert ask_if_safe(socket_path) is None
        listener.listen(0)
        with Robot(socket_path), pytest.raises(DaemonUnreachable) as full:
            ask_if_safe(socket_path)
    assert not isinstance(full.value, NoDaemon)


def test_a_daemon_at_its_connection_limit_is_never_safe_to_restart(agent):
    machine = Machine(LIVE, socket=agent.socket, timeouts=Timeouts(safe_s=0))
    with contextlib.ExitStack() as stack:
        with pytest.raises(CallFailed, match="too many connections"):  # noqa: PT012
            for _ in range(MAX_CONNECTIONS + 1):
                stack.enter_context(agent.robot()).hello()
        for _ in range(300):
            with pytest.raises(NotSafe):
                health.wait_until_safe(machine)
        with pytest.raises(duckboard.Fault, match="cannot tell whether the robot is moving"):
            require_still(agent.socket)
    agent.wait_for(lambda: agent.cli("status").returncode == 0)
