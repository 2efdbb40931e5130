"""The tour: a real agent on the twin, in a scratch folder, driven through the real commands."""

import json
import math
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from duckboard.bodies.twin.figures import NOMINAL
from duckboard.bodies.twin.figures_file import figures_file
from duckboard.cli.driving.twin_agent import CONFIG_FILE, PATIENCE_S, twin_agent
from duckboard.cli.output import echo, echo_folded
from duckboard.client.robot import Robot
from duckboard.errors import InstallationFault
from duckboard.interpreter import python_command
from duckboard.policy.practice import write_practice
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol.state import State
from duckboard.robot import OBSERVATION_BLOCKS, OBSERVATION_WIDTH

_WORN_JOINT, _STRENGTH = "left_knee", 0.5
# Each leg of a walk is its seconds, vx and vyaw. Turns give the fit more to go by.
_LONG_WALK = ((7, 0.3, 0.0), (4, 0.2, 0.6), (4, 0.2, -0.6))
_SHORT_WALK = ((2, 0.3, 0.0),)
_STATE_HZ = 10


def tour(folder: Path, page: Path | None) -> None:
    echo("A real agent, on a simulated duck with the practice gait.")
    _write_files(folder)
    walk = folder / "old_walk.onnx"
    with twin_agent(folder, walk, "--robot=worn.json", safety={"deadman_ms": 60_000}) as client:
        _heading("1. The config overrides walk with a bad file, so the default takes its place.")
        echo(client.health().summary)

        _heading("2. The duck is enabled, ramps home, and walks for 15 s.")
        client.enable()
        _walk(client, _LONG_WALK)
        shutil.copyfile(client.record(), folder / "walk.npz")

        _heading("3. A wrong export has the right shapes. Its trial on the twin refuses it.")
        _run(folder, "load", "walk", "wrong_walk.onnx", f"--socket={client.socket}", exits=1)

        _heading("4. A good one passes its trial, and is swapped in live.")
        _run(folder, "load", "walk", "new_walk.onnx", f"--socket={client.socket}")
        _walk(client, _SHORT_WALK)

    _heading("5. Their author tries both on a laptop, and learns what is wrong.")
    files, config = ("new_walk.onnx", "wrong_walk.onnx"), f"--config={CONFIG_FILE}"
    _run(folder, "trial", *files, "--explain", "--bodies=6", "--html=trial.html", config, exits=1)

    wear = f"{_WORN_JOINT} had {100 * _STRENGTH:.0f} % of its torque"
    _heading(f"6. All along, its {wear}. A fit gets only the recording of step 2.")
    _fit(folder)

    kept = Path(tempfile.mkdtemp(prefix="duckboard-demo-"))
    _heading(f"Open {shutil.copy(folder / 'trial.html', page or kept)} to watch the policies,")
    echo(f"and {shutil.copy(folder / 'fit.html', kept)} to watch that walk.")
    echo("Next, walk the duck yourself: duckboard drive --twin")
    echo("Or try a policy of your own: duckboard trial POLICY")


def _write_files(folder: Path) -> None:
    in_degrees = np.ones(OBSERVATION_WIDTH)
    in_degrees[OBSERVATION_BLOCKS["gyro"]] = math.degrees(1)
    write_synthetic(folder / "old_walk.onnx", observation_width=51)
    write_practice(folder / "wrong_walk.onnx", observation_factors=in_degrees)
    write_practice(folder / "new_walk.onnx", action_factors=1.02)
    figures_file(folder / "worn.json").write(NOMINAL.with_joint(_WORN_JOINT, strength=_STRENGTH))


def _walk(client: Robot, legs: Sequence[tuple[int, float, float]]) -> None:
    """It counts the robot's own ticks, so a busy machine does not shorten the walk."""
    with client.another() as watcher:
        states = watcher.states(hz=_STATE_HZ)
        start = _place(next(states))
        _wait(lambda: next(states).policy == "walk", "the duck to reach home")
        for seconds, vx, vyaw in legs:
            for state in islice(states, seconds * _STATE_HZ):
                _place(state)
                client.move(vx=vx, vyaw=vyaw)
        client.stop()
        places = [_place(next(states)) for _ in range(15)]
    echo(f"It walked {math.dist(places[-1], start):.2f} m by its odometry, and stayed up.")


def _fit(folder: Path) -> None:
    """Prints the findings alone: the command's own table of figures would fill the screen."""
    echo("$ duckboard fit walk.npz")
    command = _duckboard("fit", "walk.npz", "--html=fit.html", "--json")
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE)
    if not (folder / "fit.html").exists():
        raise _surprise("`fit` to finish")
    result = json.loads(done.stdout)
    for finding in result["findings"]:
        echo_folded("finding: ", finding["message"])
        echo_folded("  evidence: ", finding["evidence"])
        echo_folded("  repair:   ", finding["repair"])
    if not any(finding["joint"] == _WORN_JOINT for finding in result["findings"]):
        for doubt in result["doubts"]:
            echo_folded("cannot tell: ", doubt["message"])
        echo("The fit did not find the worn knee this time.")


def _place(state: State) -> tuple[float, ...]:
    if state.safety.fallen or not state.odom:
        raise _surprise("the duck to stay up")
    return tuple(state.odom.position[:2])


def _run(folder: Path, *arguments: str, exits: int = 0) -> None:
    shown = (each for each in arguments if not each.startswith(("--socket", "--config", "--html")))
    echo(f"$ duckboard {' '.join(shown)}")
    command = _duckboard(*arguments)
    if subprocess.run(command, cwd=folder, stderr=subprocess.STDOUT).returncode != exits:
        raise _surprise(f"`{arguments[0]}` to exit with {exits}")


def _duckboard(*arguments: str) -> list[str]:
    return [*python_command(), "-m", "duckboard", *arguments]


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
