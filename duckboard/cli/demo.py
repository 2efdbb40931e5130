"""The tour: a real agent in a scratch folder, driven through the real commands."""

import contextlib
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from duckboard.cli.output import echo
from duckboard.cli.robot_status import echo_status
from duckboard.cli.swaps import report_swap
from duckboard.errors import InstallationFault
from duckboard.interpreter import python_command
from duckboard.policy.gate import Gate
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol import jsonrpc
from duckboard.protocol.client import Client, DaemonUnreachable, Refused

_TIMEOUT_S = 300  # enough for an emulated board on a busy machine
_SET = ("velstand", "alpha_sitstand", "alpha_ground_pick", "ball_kick_left", "ball_kick_right")
_CONFIG = """\
[policy]
walk = '{folder}/old_walk.onnx'
stand = '{folder}/my_stand.onnx'

[update_gate]
# The tour is about policies, so a slow or emulated machine must not fail it.
min_achieved_hz = 0
stall_periods = 5000
"""


def tour(folder: Path) -> None:
    with Gate() as gate:
        echo(f"A real agent, a fake body, synthetic policies and onnxruntime {gate.runtime()}.")
    for seed, name in enumerate((*_SET, "roulade")):
        write_synthetic(folder / "set" / f"{name}.onnx", seed=seed)
    old = write_synthetic(folder / "old_walk.onnx", observation_width=51)
    write_synthetic(folder / "my_stand.onnx", seed=10)
    new = write_synthetic(folder / "new_walk.onnx", seed=11, recurrent=True)
    config = _CONFIG.format(folder=folder)
    (folder / "robotd.toml").write_text(config, encoding="utf-8")

    with _agent(folder) as client:
        _wait(lambda: not client.call("robot.policies")["pending"], "the slots to load")
        _heading("1. The config overrides walk with a bad file. That costs this slot alone.")
        _show_status(client)

        _heading("2. The robot is enabled, ramps home and walks. A bad load is refused at once.")
        client.ask("robot.enable", on=True)
        _wait(lambda: _walks(client), "the robot to walk")
        try:
            client.ask("robot.loadPolicy", slot="stand", path=str(old))
        except Refused as refusal:
            echo(refusal)
            echo(f"  fix: {refusal.fix}")
        else:
            raise _surprise("a refusal")

        _heading("3. A good LSTM policy is swapped in live: the robot ramps home, then walks on.")
        reason = client.ask("robot.loadPolicy", slot="walk", path=str(new))
        report_swap(client, ["walk"], str(new), reason, as_json=False)
        _wait(lambda: _walks(client), "the robot to walk again")
        echo()
        _show_status(client)
    echo()
    echo("Next, try a policy of your own: duckboard check POLICY.onnx")


@contextlib.contextmanager
def _agent(folder: Path) -> Iterator[Client]:
    socket_path, log_path = folder / "robot.sock", folder / "agent.log"
    command = [*python_command(), "-m", "duckboard", "agent", "--body=fake"]
    command += [f"--config={folder / 'robotd.toml'}", f"--policy-dir={folder / 'set'}"]
    command += [f"--socket={socket_path}", f"--state-dir={folder}"]
    clients: list[Client] = []

    def connect() -> bool:
        if agent.poll() is not None:
            raise _surprise(f"the agent to run: {log_path.read_text(errors='replace')[-2000:]}")
        with contextlib.suppress(DaemonUnreachable):
            clients.append(Client(socket_path, _TIMEOUT_S))
        return bool(clients)

    with log_path.open("wb") as log, subprocess.Popen(command, stderr=log, cwd=folder) as agent:
        try:
            _wait(connect, "the agent to listen")
            with clients[0] as client:
                yield client
        finally:
            agent.terminate()


def _walks(client: Client) -> bool:
    client.notify("robot.move", vx=0.2)
    return bool(client.call("duckboard.status")["policy"] == "walk")


def _show_status(client: Client) -> None:
    hello = client.call("hello", api_version=jsonrpc.API_VERSION)
    echo_status(hello, *map(client.call, ("robot.health", "robot.policies", "duckboard.status")))


def _heading(text: str) -> None:
    echo()
    echo(text)


def _wait(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + _TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise _surprise(what)
        time.sleep(0.05)


def _surprise(expected: str) -> InstallationFault:
    return InstallationFault(
        f"the demo waited in vain for {expected}",
        expected=expected,
        found="something else",
        fix="install duckboard again",
    )
