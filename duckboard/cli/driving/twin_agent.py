"""An agent of this command's own, on the twin and in a scratch folder."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from duckboard.client.errors import DaemonUnreachable
from duckboard.client.robot import Robot
from duckboard.config.settings import SLOTS
from duckboard.errors import InstallationFault
from duckboard.interpreter import python_command
from duckboard.model.errors import PolicyFault
from duckboard.policy.practice import write_practice

CONFIG_FILE = "robotd.toml"
PATIENCE_S = 900  # enough for an emulated board on a busy machine


@contextlib.contextmanager
def twin_agent(
    folder: Path, walk: Path | None, *options: str, **sections: dict[str, object]
) -> Iterator[Robot]:
    """Yields once its slots have loaded. Its one default is the practice gait.

    `options` are added to its command, and `sections` to its config.
    """
    write_practice(folder / "set/velstand.onnx")
    slots = {slot: "none" for slot in SLOTS if slot != "walk"}
    config = {
        "policy": slots | ({"walk": str(walk.absolute())} if walk else {}),
        # The twin keeps the loop's time, so a slow machine is no fault.
        "update_gate": {"min_achieved_hz": 0, "stall_periods": 5000},
        **sections,
    }
    try:
        (folder / CONFIG_FILE).write_text(tomlkit.dumps(config), encoding="utf-8")
    except UnicodeEncodeError:
        raise PolicyFault(
            "its path is not UTF-8, so no config can name it",
            expected="a path in UTF-8",
            found="bytes of another encoding",
            fix="rename the file, or its folder",
            path=walk,
        ) from None
    socket_path, log_path = folder / "robot.sock", folder / "agent.log"
    command = [*python_command(), "-m", __name__, "agent", "--body=twin", *options]
    command += [f"--config={folder / CONFIG_FILE}", f"--policy-dir={folder / 'set'}"]
    command += [f"--socket={socket_path}", f"--state-dir={folder}"]
    # In a session of its own, so that the terminal's signals go to this command alone.
    with (
        log_path.open("wb") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stderr=log, cwd=folder, start_new_session=True
        ) as agent,
        _connect(agent, socket_path, log_path) as robot,
    ):
        while robot.policies().pending:
            time.sleep(0.05)
        yield robot


def _connect(agent: "subprocess.Popen[bytes]", socket_path: Path, log_path: Path) -> Robot:
    deadline = time.monotonic() + PATIENCE_S
    while agent.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(DaemonUnreachable):
            return Robot(socket_path, timeout_s=PATIENCE_S)
        time.sleep(0.05)
    raise InstallationFault(
        "the twin's agent did not start",
        expected="an agent that listens on its socket",
        found=log_path.read_text(errors="replace")[-2000:].strip() or "an empty log",
        fix="do what its log says, or install duckboard again",
    )


def _end_with_stdin() -> None:
    """The pipe closes however the parent ends, so no agent is left behind."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    from duckboard.cli.main import main

    threading.Thread(target=_end_with_stdin, daemon=True).start()
    main()
