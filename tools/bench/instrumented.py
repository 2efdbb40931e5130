"""Runs a Python program under one of the benchmark's conditions, the agent and a floor alike.

`python instrumented.py CONDITION (-m MODULE | SCRIPT) ARGS...`. The condition `ordinary` refuses
it real-time priority. With `stopwatch=FILE`, each tick adds a line to that file: when its read of
the servos ended, and when its write of their goals began.
"""

import errno
import functools
import os
import runpy
import sys
from time import monotonic
from typing import Any

import rustypot

_PRESENT_PWM = 124  # where a tick's read starts


class Stopwatch:
    def __init__(self, controller: Any, log: int, *arguments: object) -> None:
        self._controller, self._log = controller(*arguments), log
        self._read_ended: float | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._controller, name)

    def sync_read_raw_data(self, ids: list[int], address: int, size: int) -> Any:
        blocks = self._controller.sync_read_raw_data(ids, address, size)
        if address == _PRESENT_PWM:
            self._read_ended = monotonic()
        return blocks

    def sync_write_goal_position(self, ids: list[int], angles: list[float]) -> None:
        began = monotonic()
        self._controller.sync_write_goal_position(ids, angles)
        if self._read_ended:
            os.write(self._log, f"{self._read_ended} {began}\n".encode())
        self._read_ended = None


def _refuse(*_: object) -> None:
    raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))


def main(condition: str, *program: str) -> None:
    if condition == "ordinary":
        os.sched_setscheduler = _refuse
    elif condition.startswith("stopwatch="):
        log = os.open(condition.partition("=")[2], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
        timed = functools.partial(Stopwatch, rustypot.Xl330PyController, log)
        rustypot.Xl330PyController = timed  # type: ignore[misc, assignment]
    else:
        sys.exit(f"expected ordinary or stopwatch=FILE, found {condition}")
    if program[0] == "-m":
        sys.argv = list(program[1:])
        runpy.run_module(program[1], run_name="__main__")
    else:
        sys.argv = list(program)
        runpy.run_path(program[0], run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
