"""A real agent process, on a real socket."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from click.testing import CliRunner

from duckboard.cli.main import main
from duckboard.client.connection import Connection
from duckboard.client.errors import DaemonUnreachable, refusal
from duckboard.client.robot import Robot
from duckboard.protocol.answers import Intent
from tests.support.commands import DUCKBOARD, duckboard
from tests.support.policy_sets import mark_as_taken_over, write_set
from tests.support.waiting import wait_for

# How fast a shared or emulated machine ticks says nothing, so it must not decide health.
ANY_SPEED = "\n[update_gate]\nmin_achieved_hz = 0\nstall_periods = 100000\n"
TIMEOUT_S = 240
_PLAIN_CLIENTS = ("status", "load", "reset", "undo", "reload", "history", "skill")


def _in_process(*args):
    """Spares the start of a Python, for a command that only reads files and talks to the socket."""
    words = [str(word) for word in args]
    done = CliRunner().invoke(main, words, input="", catch_exceptions=False, prog_name="duckboard")
    return subprocess.CompletedProcess(words, done.exit_code, done.stdout, done.stderr)


class RunningAgent:
    def __init__(self, process, folder, socket_path):
        self.process, self.socket = process, socket_path
        self.config, self.policy_dir = folder / "robotd.toml", folder / "set"
        self.state_dir, self.log_file = folder / "state", folder / "agent.log"
        self.client = self.wait_for(self._connect)
        self.call, self.notify = self.client.call, self.client.notify

    def ask(self, method, **params):
        intent = Intent.read(self.call(method, **params))
        if not intent.accepted:
            raise refusal(method, intent)
        return intent.reason

    def robot(self):
        return Robot(self.socket, timeout_s=TIMEOUT_S)

    def _connect(self):
        with contextlib.suppress(DaemonUnreachable):
            return Connection(self.socket, TIMEOUT_S)

    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for(self, condition):
        def alive_and_true():
            assert self.process.poll() is None, f"the agent ended\n{self.log()}"
            return condition()

        return wait_for(alive_and_true, TIMEOUT_S, self.log)

    def settle(self):
        """Wait until every accepted change runs, and return the slots by name."""
        self.wait_for(lambda: not self.call("robot.policies")["pending"])
        return {slot["slot"]: slot for slot in self.call("robot.policies")["slots"]}

    def label(self):
        return self.call("duckboard.status")["policy"]

    def enable(self):
        self.wait_for(lambda: self.call("robot.enable", on=True).get("code") != "imu.not_ready")
        self.ask("robot.enable", on=True)
        self.wait_for(lambda: self.label() not in ("held", "homing"))

    def cli(self, *args, **options):
        run = _in_process if args[0] in _PLAIN_CLIENTS and not options else duckboard
        return run(*args, "--socket", self.socket, **options)

    def stop(self):
        self.process.terminate()
        return self.process.wait(TIMEOUT_S)


@contextlib.contextmanager
def running_agent(
    folder, config="", *, body="fake", args=(), env=None, command=DUCKBOARD, settle=True
):
    """`config` is robotd.toml's text; None keeps the file. `folder/set` is filled if absent."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "set").exists():
        write_set(folder / "set")
    if config is not None:
        (folder / "robotd.toml").write_text(config + ANY_SPEED * ("[update_gate]" not in config))
        mark_as_taken_over(folder / "state")
    socket_path = Path(tempfile.mkdtemp(prefix="duck")) / "robot.sock"
    options = {"config": "robotd.toml", "policy-dir": "set", "state-dir": "state"}
    words = [*command, "agent", f"--body={body}", f"--socket={socket_path}", *args]
    words += [f"--{option}={folder / name}" for option, name in options.items()]
    with (folder / "agent.log").open("ab") as log:
        process = subprocess.Popen(words, stderr=log, env={**os.environ, **(env or {})})
    try:
        agent = RunningAgent(process, folder, socket_path)
        with agent.client:
            if settle:
                agent.settle()
            yield agent
        assert "Traceback" not in agent.log(), agent.log()
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(socket_path.parent)
