"""The tour: a real agent in a scratch folder, driven through the real commands."""

import contextlib
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from duckboard.cli.output import echo
from duckboard.cli.robot_status import echo_status
from duckboard.cli.swaps import echo_swap
from duckboard.client.errors import DaemonUnreachable, Refused
from duckboard.client.robot import Robot
from duckboard.client.swaps import await_swap
from duckboard.errors import InstallationFault
from duckboard.interpreter import python_command
from duckboard.policy.gate import Gate
from duckboard.policy.synthetic import write_synthetic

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
        _wait(lambda: not client.policies().pending, "the slots to load")
        _heading("1. The config overrides walk with a bad file. That costs this slot alone.")
        echo_status(client.snapshot())

        _heading("2. The robot is enabled, ramps home and walks. A bad load is refused at once.")
        client.enable()
        _wait(lambda: _walks(client), "the robot to walk")
        try:
            client.load_policy("stand", old)
        except Refused as refusal:
            echo(refusal)
            echo(f"  fix: {refusal.fix}")
        else:
            raise _surprise("a refusal")

        _heading("3. A good LSTM policy is swapped in live: the robot ramps home, then walks on.")
        intent = client.load_policy("walk", new)
        echo_swap(await_swap(client, ["walk"], str(new), intent), as_json=False)
        _wait(lambda: _walks(client), "the robot to walk again")
        echo()
        echo_status(client.snapshot())
    echo()
    echo("Next, try a policy of your own: duckboard check POLICY.onnx")


@contextlib.contextmanager
def _agent(folder: Path) -> Iterator[Robot]:
    socket_path, log_path = folder / "robot.sock", folder / "agent.log"
    command = [*python_command(), "-m", "duckboard", "agent", "--body=fake"]
    command += [f"--config={folder / 'robotd.toml'}", f"--policy-dir={folder / 'set'}"]
    command += [f"--socket={socket_path}", f"--state-dir={folder}"]
    clients: list[Robot] = []

    def connect() -> bool:
        if agent.poll() is not None:
            raise _surprise(f"the agent to run: {log_path.read_text(errors='replace')[-2000:]}")
        with contextlib.suppress(DaemonUnreachable):
            clients.append(Robot(socket_path, timeout_s=_TIMEOUT_S))
        return bool(clients)

    with log_path.open("wb") as log, subprocess.Popen(command, stderr=log, cwd=folder) as agent:
        try:
            _wait(connect, "the agent to listen")
            with clients[0] as client:
                yield client
        finally:
            agent.terminate()


def _walks(client: Robot) -> bool:
    client.move(vx=0.2)
    return client.snapshot().agent.policy == "walk"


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
