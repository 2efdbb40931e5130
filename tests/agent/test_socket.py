"""A real agent, and clients that behave well and badly."""

import contextlib
import itertools
import json
import signal
import socket
import stat

import psutil
import pytest

from duckboard.agent.rpc.server import MAX_CONNECTIONS
from duckboard.client.connection import Connection
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol import jsonrpc
from tests.support.agent import TIMEOUT_S, running_agent
from tests.support.commands import duckboard
from tests.support.policy_sets import only_walk
from tests.support.simulator import simulator


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as running:
        yield running


@contextlib.contextmanager
def raw(agent):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(agent.socket))
        link.settimeout(TIMEOUT_S)
        with link.makefile("rb") as lines:
            yield link, map(json.loads, lines)


def ticks_go_on(agent):
    def ticks():
        return agent.call("robot.health")["control_loop"]["ticks"]

    before = ticks()
    return agent.wait_for(lambda: ticks() > before + 3)


def request(method, params=b"{}", number=b"7"):
    return b'{"jsonrpc":"2.0","id":%b,"method":"%b","params":%b}' % (number, method, params)


BAD_LINES = [
    (b"{not json", None, -32700),
    (b"\xff\xfe", None, -32700),
    (b"[" * 60_000, None, -32700),
    (b"[]", None, -32700),
    (b'{"jsonrpc":"2.0","id":1}', None, -32700),
    (request(b"robot.health", number=b"-1"), None, -32700),
    (request(b"robot.move", b'{"vx":NaN}'), None, -32700),
    (b"x" * 3_000_000, None, -32600),
    (request(b"robot.volume"), 7, -32601),
    (request(b"robot.move", b'{"vx":1e999}'), 7, -32602),
    (request(b"robot.move", b'{"vx":true}'), 7, -32602),
    (request(b"robot.move", b'{"vx":"1"}', b'"\\ud800"'), "\ud800", -32602),
    (request(b"robot.move", b'{"vz":1}'), 7, -32602),
    (request(b"robot.move", b"[1]"), 7, -32602),
    (request(b"robot.enable"), 7, -32602),
    (request(b"hello"), 7, -32602),
]


def test_each_bad_line_gets_its_error_and_the_connection_stays_open(agent):
    with raw(agent) as (link, answers):
        for line, number, code in BAD_LINES:
            link.sendall(line + b"\n\r\n")
            answer = next(answers)
            assert (answer["id"], answer["error"]["code"]) == (number, code), line[:80]
        link.sendall(request(b"robot.modelApi", b"null").ljust(jsonrpc.MAX_LINE_BYTES) + b"\n")
        assert next(answers) == {"jsonrpc": "2.0", "id": 7, "result": {"model_api": 2}}


def test_a_long_line_is_refused_before_it_ends(agent):
    with raw(agent) as (link, answers):
        link.sendall(b"x" * (jsonrpc.MAX_LINE_BYTES + 1))
        assert next(answers)["error"]["code"] == -32600


def test_a_client_that_closes_its_side_still_gets_its_answer(agent):
    with raw(agent) as (link, answers):
        link.sendall(request(b"hello", b'{"api_version":1}'))
        link.shutdown(socket.SHUT_WR)
        assert [answer["result"]["api_version"] for answer in answers] == [68]


def test_states_echo_the_twist_and_come_at_the_rate_asked_for(agent):
    with Connection(agent.socket, TIMEOUT_S) as client:
        client.notify("robot.move", vx=0.1, vyaw=-1)
        states = client.states(hz=10)
        frame = next(state for state in states if state["move"]["requested"] == [0.1, 0, -1])
        assert (len(frame["joints"]), len(frame["targets"]), frame["policy"]) == (15, 15, "held")
        client.notify("robot.stop")
        stopped = next(state for state in states if state["move"]["requested"] == [0, 0, 0])
        later = list(itertools.islice(states, 3))
        assert later[-1]["t"] - stopped["t"] > 10 * 0.02


def test_a_client_that_never_reads_costs_nobody_else(agent):
    with raw(agent) as (link, _):
        link.sendall(request(b"robot.subscribe") + b"\n")
        link.setblocking(False)

        def is_pushed_back():
            try:
                for _ in range(100):
                    link.send((request(b"robot.policies") + b"\n") * 100)
            except BlockingIOError:
                return True

        agent.wait_for(is_pushed_back)
        assert ticks_go_on(agent)


def test_one_connection_too_many_is_told_so(agent):
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(raw(agent)) for _ in range(MAX_CONNECTIONS)]
        assert "too many connections" in next(links[-1][1])["error"]["message"]
        assert ticks_go_on(agent)
    agent.wait_for(lambda: agent.cli("status").returncode == 0)


@pytest.mark.slow
def test_a_stop_gets_through_when_every_connection_is_taken(tmp_path):
    with running_agent(tmp_path) as agent, contextlib.ExitStack() as stack:
        agent.enable()
        for _ in range(2 * MAX_CONNECTIONS):
            stack.enter_context(raw(agent))
        assert "too many connections" in agent.cli("enable").stderr
        assert agent.cli("disable").returncode == 0
        assert not agent.call("duckboard.status")["enabled"]
        assert "torque is off" in agent.cli("relax", "--yes").stdout


@pytest.mark.slow
def test_a_second_agent_is_refused_and_the_first_keeps_its_socket(agent):
    second = agent.cli("agent", "--body=fake", "--config", agent.config)
    assert second.returncode == 1
    assert "another daemon is already running" in second.stderr
    assert stat.S_IMODE(agent.socket.stat().st_mode) == 0o660
    assert json.loads(agent.cli("status", "--json").stdout)["health"]["healthy"]


@pytest.mark.slow
def test_a_file_at_the_sockets_path_is_left_alone(socket_path, tmp_path):
    socket_path.write_text("precious")
    done = duckboard("agent", "--body=fake", "--socket", socket_path, "--config", tmp_path / "none")
    assert (done.returncode, socket_path.read_text()) == (1, "precious")


def test_a_stop_overtakes_a_slow_load_and_every_load_applies(tmp_path):
    files = [write_synthetic(tmp_path / f"{seed}.onnx", seed=seed) for seed in range(3)]
    loads = [("stand", files[0]), ("kick_left", files[1]), ("stand", files[2])]
    with running_agent(tmp_path) as agent, raw(agent) as (link, answers):
        agent.ask("robot.enable", on=True)
        (helper,) = psutil.Process(agent.process.pid).children()
        helper.suspend()
        for number, (slot, path) in enumerate(loads):
            params = {"slot": slot, "path": str(path)}
            link.sendall(jsonrpc.encode(id=number, method="robot.loadPolicy", params=params))
        link.sendall(jsonrpc.encode(id=3, method="robot.relax"))
        agent.wait_for(lambda: agent.call("duckboard.status")["torque"] is False)
        helper.resume()
        assert [(a["id"], a["result"]) for a in itertools.islice(answers, 4)] == [
            (number, {"accepted": True}) for number in range(4)
        ]
        slots = agent.settle()
        assert (slots["stand"]["path"], slots["kick_left"]["path"]) == (
            str(files[2]),
            str(files[1]),
        )


def test_systemd_hears_ready_then_the_watchdog_and_sigterm_ends_everything(tmp_path, socket_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(socket_path))
        systemd.settimeout(TIMEOUT_S)
        with running_agent(
            tmp_path, env={"NOTIFY_SOCKET": str(socket_path)}, settle=False
        ) as agent:
            heard = (systemd.recv(999) for _ in itertools.count())
            signs = (message for message in heard if not message.startswith(b"STATUS="))
            assert list(itertools.islice(signs, 2)) == [b"READY=1\nWATCHDOG=1", b"WATCHDOG=1"]
            agent.settle()
            children = psutil.Process(agent.process.pid).children()
            agent.process.send_signal(signal.SIGTERM)
            assert agent.process.wait(TIMEOUT_S) == 0
            assert not agent.socket.exists()
            assert [child for child in children if child.is_running()] == []


@pytest.mark.slow
def test_the_agent_waits_for_a_late_simulator_and_walks_its_duck(shared, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = only_walk(shared / "trained/walk.onnx") + "[safety]\ndeadman_ms = 600000\n"
    with running_agent(tmp_path, config, body=f"sim:127.0.0.1:{port}") as agent:
        agent.wait_for(lambda: agent.call("robot.health").get("degraded"))
        agent.ask("robot.enable", on=True)
        with simulator(shared, port) as duck:
            agent.notify("robot.move", vx=0.3)
            walking = (state for state in agent.client.states() if state["policy"] == "walk")
            assert len(list(itertools.islice(walking, 150))) == 150
            agent.stop()
            end = duck.read()
    assert (end["trunk"][0] > 0.3, end["falls"]) == (True, 0)


def test_a_disable_is_heard_from_a_client_that_has_gone_before_its_answers(agent):
    agent.ask("robot.enable", on=True)
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(agent.socket))
        link.shutdown(socket.SHUT_RD)
        disable = jsonrpc.encode(method="robot.enable", params={"on": False})
        link.sendall(jsonrpc.encode(id=1, method="robot.health") * 500 + disable)
    agent.wait_for(lambda: not agent.call("duckboard.status")["enabled"])
