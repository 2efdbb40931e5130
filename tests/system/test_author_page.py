"""docs/author.md, command by command. Its robot is a twin behind a real sshd on loopback."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from duckboard import DaemonUnreachable, Robot
from duckboard.model.file import read_model
from tests.support.agent import running_agent
from tests.support.commands import CHECKOUT, DUCKBOARD
from tests.support.policy_sets import only_walk
from tests.support.remote import HOST, admit_login, remote_login
from tests.support.terminal import driving
from tests.support.waiting import wait_for

PAGE = (CHECKOUT / "docs/author.md").read_text()
CHOOSE, TWIN, ROBOT = re.findall(r"(?s)```sh\n(.*?)```", PAGE)


def shell(script, env):
    done = subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, script + done.stdout + done.stderr
    return done.stdout


def drive(command, env, socket_path):
    """Press e, hold w until the duck has walked for 2 s, and quit."""
    keys, device = os.openpty()
    words = [*DUCKBOARD, *shlex.split(command)[1:]]
    with (
        subprocess.Popen(words, env=env, stdin=device, stdout=device) as process,
        Robot(socket_path) as robot,
    ):
        try:
            shown = b""
            while b"speed 2" not in shown:
                shown += os.read(keys, 4096)
            os.write(keys, b"e")
            walked = 0
            for state in robot.states(10):
                assert (process.poll(), state.safety.fallen) == (None, False)
                walked += state.policy == "walk" and state.move.applied[0] > 0.25
                if walked == 20:
                    break
                os.write(keys, b"w")
                os.read(keys, 65536)
            os.write(keys, b"q")
            assert process.wait() == 0
        finally:
            process.kill()
            os.close(keys)
            os.close(device)


def has_loaded(socket_path):
    with contextlib.suppress(DaemonUnreachable), Robot(socket_path) as robot:
        return robot.policies().slot("walk").digest


def test_the_page_takes_a_checkpoint_to_a_walking_twin_and_a_robot(tmp_path, monkeypatch, shared):
    monkeypatch.chdir(tmp_path)
    best, stock = (tmp_path / "runs" / run / "policy.onnx" for run in ("best", "first"))
    for checkpoint, name in (best, "walk.onnx"), (stock, "walk_earlier.onnx"):
        checkpoint.parent.mkdir(parents=True)
        shutil.copy(shared / "trained" / name, checkpoint)
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert "passed" in shell(CHOOSE.replace("duckboard trial", "duckboard trial --bodies=2"), env)

    with driving(None, *shlex.split(TWIN)[2:], until="[walk]") as terminal:
        wait_for(lambda: terminal.type("w") or "0.3" in re.findall(r"is (...). m", terminal.read()))
        assert "FALLEN" not in terminal.text

    with (
        remote_login() as login,
        running_agent(login.folder / "robot", only_walk(stock), body="twin") as robot,
    ):
        admit_login(robot.socket)
        export, *commands = ROBOT.splitlines()
        assert export.startswith("export DUCKBOARD_HOST=")
        env["PATH"] = f"{login.folder / 'bin'}:{env['PATH']}"
        env |= {"DUCKBOARD_HOST": HOST, "DUCKBOARD_SOCKET": str(robot.socket)}
        runs = []
        for command in commands:
            if command == "duckboard drive":
                drive(command, env, robot.socket)
            else:
                shell(command, env)
            runs.append(has_loaded(robot.socket))
        history = json.loads(shell("duckboard history walk --json", env))["history"]
    old, new = read_model(stock).digest, read_model(best).digest
    assert runs == [old, new, new, new, new, old]
    assert [entry["trial"] for entry in history if entry["digest"] == new] == ["passed"]
    assert len(list(tmp_path.glob("*-requested.npz"))) == 1
