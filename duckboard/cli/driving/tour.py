"""The tour: a real agent on the twin, in a scratch folder, driven through the real commands."""

import math
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from duckboard.cli.driving.twin_agent import CONFIG_FILE, PATIENCE_S, twin_agent
from duckboard.cli.output import echo
from duckboard.client.robot import Robot
from duckboard.errors import InstallationFault
from duckboard.interpreter import python_command
from duckboard.policy.practice import write_practice
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol.state import State
from duckboard.robot import OBSERVATION_BLOCKS, OBSERVATION_WIDTH

_SPEED = 0.3


def tour(folder: Path, page: Path | None) -> None:
    echo("A real agent, on a simulated duck with the practice gait.")
    _write_files(folder)
    with twin_agent(folder, folder / "old_walk.onnx", safety={"deadman_ms": 60_000}) as client:
        _heading("1. The config overrides walk with a bad file, so the default takes its place.")
        echo(client.health().summary)

        _heading("2. The duck is enabled, ramps home and walks.")
        client.enable()
        _walk(client, 1.1)

        _heading("3. A wrong export has the right shapes. Its trial on the twin refuses it.")
        _run(folder, "load", "walk", "wrong_walk.onnx", f"--socket={client.socket}", exits=1)

        _heading("4. A good one passes its trial, and is swapped in live.")
        _run(folder, "load", "walk", "new_walk.onnx", f"--socket={client.socket}")
        _walk(client, 0.3)

    _heading("5. Their author tries both on a laptop, and learns what is wrong.")
    files, config = ("new_walk.onnx", "wrong_walk.onnx"), f"--config={CONFIG_FILE}"
    _run(folder, "trial", *files, "--explain", "--bodies=6", "--html=trial.html", config, exits=1)
    page = page or Path(tempfile.mkdtemp(prefix="duckboard-demo-"), "trial.html")
    shutil.copyfile(folder / "trial.html", page)
    _heading(f"Open {page} to watch them.")
    echo("Next, walk the duck yourself: duckboard drive --twin")
    echo("Or try a policy of your own: duckboard trial POLICY")


def _write_files(folder: Path) -> None:
    in_degrees = np.ones(OBSERVATION_WIDTH)
    in_degrees[OBSERVATION_BLOCKS["gyro"]] = math.degrees(1)
    write_synthetic(folder / "old_walk.onnx", observation_width=51)
    write_practice(folder / "wrong_walk.onnx", observation_factors=in_degrees)
    write_practice(folder / "new_walk.onnx", action_factors=1.02)


def _walk(client: Robot, metres: float) -> None:
    """Ahead for that far, and then to a standstill."""
    with client.another() as watcher:
        states = watcher.states(hz=10)
        start = _place(next(states))

        def has_arrived() -> bool:
            client.move(vx=_SPEED)
            return math.dist(_place(next(states)), start) > metres

        _wait(has_arrived, "the duck to walk")
        client.stop()
        places = [_place(next(states)) for _ in range(15)]
    echo(f"It walked {math.dist(places[-1], start):.2f} m by its odometry, and stayed up.")


def _place(state: State) -> tuple[float, ...]:
    if state.safety.fallen or not state.odom:
        raise _surprise("the duck to stay up")
    return tuple(state.odom.position[:2])


def _run(folder: Path, *arguments: str, exits: int = 0) -> None:
    shown = (each for each in arguments if not each.startswith(("--socket", "--config", "--html")))
    echo(f"$ duckboard {' '.join(shown)}")
    command = [*python_command(), "-m", "duckboard", *arguments]
    if subprocess.run(command, cwd=folder, stderr=subprocess.STDOUT).returncode != exits:
        raise _surprise(f"`{arguments[0]}` to exit with {exits}")


def _heading(text: str) -> None:
    echo()
    echo(text)


def _wait(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise _surprise(what)


def _surprise(expected: str) -> InstallationFault:
    return InstallationFault(
        f"the demo waited in vain for {expected}",
        expected=expected,
        found="something else",
        fix="install duckboard again",
    )
