"""Two clients from PyPI that were written against robotd, unchanged, against the agent."""

import asyncio
import json
import subprocess

import pytest
from quackd.transport.base import Intent
from quackd_microduck.transports.jsonrpc_unix import JsonRpcUnixTransport

from duckboard.client.connection import Connection
from duckboard.policy.synthetic import write_synthetic
from tests.support.agent import TIMEOUT_S, running_agent
from tests.support.policy_sets import DEFAULT_FILES
from tests.support.simulator import simulator
from tools.bundle.build import unpacked_bundle
from tools.bundle.layout import PYTHON
from tools.host.debian import host_arch
from tools.host.wheels import install_pinned

# The bundle's Python ignores PYTHONPATH.
LAUNCH = (
    "import sys; sys.path.insert(0, sys.argv.pop(1));"
    "from microduck_cli.cli import main; sys.exit(main())"
)


def with_quackd(agent, scenario):
    async def session():
        duck = JsonRpcUnixTransport(f"unix://{agent.socket}", request_timeout_s=TIMEOUT_S)
        await duck.connect()
        try:
            await asyncio.wait_for(scenario(duck), TIMEOUT_S)
        finally:
            await duck.close()

    asyncio.run(session())


async def send(duck, intent):
    answer = await duck.send_intent(intent)
    assert answer.accepted, answer.reason


async def until(duck, posture):
    while (await duck.get_state()).posture != posture:
        await asyncio.sleep(0.05)


def frame(agent):
    with Connection(agent.socket, TIMEOUT_S) as client:
        return next(client.states())


def test_quackd_enables_walks_stops_and_runs_a_skill(shared, tmp_path):
    async def scenario(duck):
        await duck.heartbeat()
        await send(duck, Intent.enable())
        await until(duck, "standing")
        last_tick = ticks() + 250
        while ticks() < last_tick:
            await send(duck, Intent.move(vx=0.3))
            await asyncio.sleep(0.05)
        await duck.stop()
        agent.wait_for(lambda: frame(agent)["move"] == {"requested": [0] * 3, "applied": [0] * 3})
        await until(duck, "standing")
        await send(duck, Intent.do("sit_toggle"))
        await until(duck, "sitting")

    def ticks():
        return agent.call("robot.health")["control_loop"]["ticks"]

    # No trained sitstand network is at hand, and a synthetic one would topple the duck.
    walk = shared / "trained/walk.onnx"
    config = f'[policy]\nwalk = "{walk}"\nsitstand = "{walk}"\n'
    with simulator(shared) as world:
        with running_agent(tmp_path, config, body=world.body) as agent:
            with_quackd(agent, scenario)
        ending = world.read()
    assert ending["trunk"][0] > 0.5
    assert ending["falls"] == 0


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as running:
        yield running


def test_quackd_aims_the_head_and_is_told_that_there_is_no_sound(agent):
    async def scenario(duck):
        await send(duck, Intent.look(1, 1, 0.1))
        assert duck.look_head["head_yaw"] == pytest.approx(0.8, abs=0.05)
        sound = await duck.send_intent(Intent.sound("chirp"))
        assert not sound.accepted
        assert "robot.sound" in sound.reason

    with_quackd(agent, scenario)
    agent.wait_for(lambda: frame(agent)["head"][2] > 0.7)


@pytest.fixture(scope="module")
def microduck(agent, tmp_path_factory):
    """It needs Python 3.12, so it runs on the bundle's."""
    python = unpacked_bundle(host_arch()) / "bin/python"
    packages = install_pinned("microduck-cli", f"--python-version={PYTHON}")
    place = ("--socket", agent.socket, "--state", tmp_path_factory.mktemp("state"))

    def run(*words):
        command = [python, "-c", LAUNCH, packages, *words, *place, "--json"]
        done = subprocess.run(command, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_microduck_cli_reads_health(microduck):
    report = microduck("duck", "health")
    assert report["healthy"]
    assert report["health"]["control_loop"]["target_hz"] == 50
    assert microduck("duck", "version")["api_version"] == 68
    assert len(microduck("duck", "monitor", "--frames", "1")["joints"]) == 15


def test_microduck_cli_lists_loads_and_resets_policies(microduck, agent, tmp_path):
    def walk():
        agent.settle()
        slot = microduck("policy", "list")["slots"][0]
        return slot["slot"], slot["path"], slot["overridden"]

    default = ("walk", str(agent.policy_dir / DEFAULT_FILES["walk"]), False)
    new, broken = write_synthetic(tmp_path / "new.onnx", seed=7), tmp_path / "broken.onnx"
    broken.write_text("not a model")
    assert walk() == default
    assert not microduck("policy", "load", "walk", broken, "--apply")["result"]["accepted"]
    assert microduck("policy", "load", "walk", new, "--apply")["result"]["accepted"]
    assert walk() == ("walk", str(new), True)
    assert microduck("policy", "reset", "walk", "--apply")["result"]["accepted"]
    assert walk() == default


def test_microduck_cli_adds_and_removes_a_skill(microduck, agent, tmp_path):
    bow = write_synthetic(tmp_path / "bow.onnx")
    added = microduck("policy", "add", "bow", bow, "--hold", "2", "--command", "1,0,0", "--apply")
    assert added["result"]["accepted"]
    agent.settle()
    assert "bow" in microduck("policy", "list")["skills"]
    assert microduck("policy", "remove", "bow", "--apply")["result"]["accepted"]
    agent.settle()
    assert "bow" not in microduck("policy", "list")["skills"]


def test_microduck_cli_moves_the_robot_and_switches_its_mode(microduck, agent):
    microduck("duck", "enable", "--apply")
    agent.wait_for(lambda: agent.label() == "walk")
    microduck("duck", "look", "--x", "1", "--y", "-1", "--apply")
    agent.wait_for(lambda: frame(agent)["head"][2] < -0.7)
    microduck("duck", "mode", "--set", "roller", "--apply")
    agent.settle()
    assert microduck("duck", "mode")["mode"] == "roller"
    microduck("duck", "mode", "--set", "walk", "--apply")
    microduck("duck", "relax", "--yes", "--apply")
    agent.wait_for(lambda: not agent.call("duckboard.status")["torque"])
