"""The bench commands with --host: the laptop's half, and the robot's."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO

import click

from duckboard import paths
from duckboard.cli import asking, remote
from duckboard.cli.options import json_option
from duckboard.errors import InstallationFault

_AFTER_A_CUT = "the robot ends the work, cuts its torque and starts its daemon again by itself"
# These end by themselves within seconds, and should not be left half done.
_REPAIRS = [("servo", name) for name in ("fix", "adopt", "swap", "reboot")]


class OldRelease(InstallationFault):
    code = "host.old_release"


def run(host: str, state_dir: Path, yes: bool, as_json: bool) -> int:
    """The current command, as it was given. Returns its exit code."""
    from duckboard.release import calibration_copy
    from duckboard.release.sending import COMMAND, STATE_DIR

    with remote.login(host) as shell:
        lend = [COMMAND, "service", lend_port_command.name]
        if shell.run(*lend, "--help").status:
            raise OldRelease(
                f"the release on {host} cannot be worked from a laptop",
                expected="a release newer than 0.2.0",
                found="an older or a damaged one",
                fix=f"update it with `duckboard release install BUNDLE --host {host}`",
            )
        words = [*lend, *["--json"] * as_json, "--", *remote.command_name(), *remote.given_words()]
        done = remote.run_there(shell, words, yes=yes, after_a_cut=_AFTER_A_CUT, at_the_bench=True)
        # Another state folder holds practice, or another robot's calibration.
        if state_dir == paths.STATE_DIR and (copy := calibration_copy.keep_copy(shell, STATE_DIR)):
            remote.progress(f"a copy of this robot's calibration is kept in {copy}")
        return done.status


@click.command("lend-port", hidden=True)
@click.argument("words", nargs=-1, required=True)
@click.option("--yes", is_flag=True, envvar=asking.YES)
@json_option
def lend_port_command(words: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Run a bench command for a laptop, with the daemon stopped meanwhile."""
    from duckboard.release.lending import port_lent
    from duckboard.release.machine import Machine
    from duckboard.release.systemd import Systemd

    laptop = asking.Laptop()
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: laptop.gone.set())
    machine = Machine(
        paths.LIVE,
        Systemd() if Systemd.is_running() else None,
        say=remote.progress,
        consent=lambda question: yes or asking.agrees(question, laptop.next_line),
    )
    with port_lent(machine, lambda: laptop.gone.is_set() or laptop.interrupted.is_set()):
        status = _attend(words, laptop)
    sys.exit(status)


def _attend(words: tuple[str, ...], laptop: asking.Laptop) -> int:
    """Each of these commands ends on SIGINT with the torque off."""
    from duckboard.interpreter import duckboard_command

    if laptop.gone.is_set() or laptop.interrupted.is_set():
        return 1
    pipe = subprocess.PIPE
    child = subprocess.Popen([*duckboard_command(), *words], stdin=pipe, stdout=pipe, stderr=pipe)
    drains = [
        threading.Thread(target=_drain, args=each, daemon=True)
        for each in ((child.stdout, 1), (child.stderr, 2))
    ]
    for drain in drains:
        drain.start()
    threading.Thread(target=_pass_on, args=(laptop, child.stdin), daemon=True).start()
    while child.poll() is None:
        if laptop.interrupted.wait(0.05) or (laptop.gone.is_set() and words[:2] not in _REPAIRS):
            _interrupt(child, words)
    for drain in drains:
        drain.join(asking.SILENCE_S)
    return child.returncode if child.returncode >= 0 else 1


def _interrupt(child: subprocess.Popen[bytes], words: tuple[str, ...]) -> None:
    """Python can lose a signal as it starts, so it is repeated, but not into a repair's end."""
    # `selftest` and `calibrate` ignore a second one. `servo watch` needs time for its summary.
    again_s = None if words[:2] in _REPAIRS else 10 if words[0] == "servo" else 1
    while child.poll() is None:
        child.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(again_s)


def _drain(pipe: IO[bytes], descriptor: int) -> None:
    """A closed link must not break the command's own output in the middle of a repair."""
    with pipe:
        while said := os.read(pipe.fileno(), 1 << 16):
            with contextlib.suppress(OSError):
                while said:
                    said = said[os.write(descriptor, said) :]


def _pass_on(laptop: asking.Laptop, pipe: IO[bytes]) -> None:
    with contextlib.suppress(OSError), pipe:
        while (line := laptop.next_line()) is not None:
            os.write(pipe.fileno(), line + b"\n")
