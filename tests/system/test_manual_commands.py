"""The manual's commands that need no robot, run in each page's order on files with its names.

tests/test_manual.py parses all of them, also those that are not run here.
"""

import contextlib
import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from duckboard import DaemonUnreachable, Robot
from duckboard.cli.main import main
from duckboard.policy.practice import write_practice
from duckboard.policy.synthetic import write_synthetic
from tests.support import manual
from tests.support.agent import ANY_SPEED, running_agent
from tests.support.commands import CHECKOUT
from tests.support.policy_sets import only_walk, write_set
from tests.support.recordings import record, sway
from tests.support.rig import Rig
from tests.support.waiting import wait_for
from tools.__main__ import main as tools_main

PROGRAMS = {"duckboard": main, "tools": tools_main}
RUN_ELSEWHERE = {"author.md"}  # by test_author_page.py, as `demo` is by test_demo.py
ON_FILES = ("check", "rehearse", "trial", "export")
#: These reach the test's own agent, through DUCKBOARD_SOCKET.
CLIENTS = ("status", "enable", "disable", "do", "rest", "record", "vetbook")
CHANGES = ("load", "history", "undo", "reset", "reload", "skill")
#: Each command that is run, and the options without which it would use this machine's own
#: socket, state or port, or never end. The others are slow, or examine or change this machine.
RUN_WITH = {
    "duckboard agent": {"--socket", "--config", "--state-dir"},
    "duckboard servo": {"--config", "--state-dir"},
    "duckboard monitor": {"--count"},
    "tools bus": set(),
    "duckboard release pack": set(),
    **{f"duckboard {name}": set() for name in (*ON_FILES, *CLIENTS, *CHANGES)},
}


def runs_here(command):
    name = command.args[: 2 if command.args[:1] == ("release",) else 1]
    needed = RUN_WITH.get(" ".join([command.program, *name]))
    if needed is None or command.wrapper or "--host" in command.args:
        return False
    if any(word.startswith("/") and not word.startswith("/tmp/") for word in command.args):
        return False
    if any("://" in word or "@" in word for word in command.args):
        return False
    checks_this_machine = command.args[0] == "check" and not any(
        word == "--config" or ".onnx" in word for word in command.args
    )
    return needed <= set(command.args) and not checks_this_machine


def runnable(page):
    lines = manual.shell_lines(page, transcripts=False)
    return [command for line in lines for command in manual.commands_in(line) if runs_here(command)]


PAGES = [page for page in manual.PAGES if page.name not in RUN_ELSEWHERE and runnable(page)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    walk = write_practice(folder / "walk.onnx")
    for name in "stand.onnx", "best.onnx", "runs/best/policy.onnx":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(walk, folder / name)
    write_synthetic(folder / "bow/policy.onnx")
    write_synthetic(folder / "my_set/velstand.onnx")
    (folder / "my_set/manifest.json").write_text('{"policies": [{"file": "velstand.onnx"}]}')
    shutil.copytree(write_set(folder / "set"), folder / "policies")
    (folder / "robotd.toml").write_text(ANY_SPEED)
    (folder / "trace.json").write_text(json.dumps([{"obs": [0] * 61}]))
    (folder / "duck.json").write_text('{"schema_version": 1}')  # test_fit_users.py runs `fit --out`
    rig = Rig(tmp_path_factory.mktemp("rig"), only_walk(walk))
    rig.enable()
    sway(rig, 60, vx=0.3)
    shutil.copy(record(rig), folder / "000007-fall.npz")
    return folder


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as agent:
        yield agent


def has_loaded(socket_path):
    with contextlib.suppress(DaemonUnreachable), Robot(socket_path) as robot:
        policies = robot.policies()
        # A digest shows one tick before its network runs.
        return policies.slot("walk").digest and not policies.pending


@contextlib.contextmanager
def in_another_terminal(program, args):
    """A server, until the page ends."""
    words = [sys.executable, "-m", program, *args]
    env = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
    with subprocess.Popen(words, env=env, stdin=subprocess.PIPE) as process:

        def is_ready():
            assert process.poll() is None, f"{words} ended"
            if args[0] == "bus":
                return Path(args[1], "bus.toml").exists()
            return has_loaded(args[args.index("--socket") + 1])

        try:
            wait_for(is_ready)
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages_commands_succeed(page, files, agent, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("DUCKBOARD_SOCKET", str(agent.socket))
    monkeypatch.delenv("DUCKBOARD_HOST", raising=False)
    with tempfile.TemporaryDirectory(prefix="duck") as tmp, contextlib.ExitStack() as servers:
        for command in runnable(page):
            words = (word.replace("/tmp/", f"{tmp}/") for word in command.args)
            args = [match for word in words for match in sorted(glob.glob(word)) or [word]]
            if args[0] in ("agent", "bus"):
                servers.enter_context(in_another_terminal(command.program, args))
                continue
            if args[0] == "trial":
                args.insert(1, "--bodies=2")  # the varied bodies are most of a trial's time
            done = CliRunner().invoke(
                PROGRAMS[command.program], args, input="y\n", catch_exceptions=False
            )
            assert done.exit_code == 0, f"{command}\n{done.output}"


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        ("duckboard check --run walk.onnx", True),
        ("duckboard load walk runs/best", True),
        ("duckboard check", False),
        ("duckboard agent --body twin", False),
        ("duckboard status --socket /run/robotd.sock", False),
        ("duckboard status --host duck", False),
        ("duckboard load walk someone/bow@v2", False),
        ("sudo duckboard rest", False),
    ],
)
def test_nothing_is_run_that_reaches_beyond_the_tests_own_files_and_agent(line, runs):
    assert [runs_here(command) for command in manual.commands_in(line)] == [runs]
