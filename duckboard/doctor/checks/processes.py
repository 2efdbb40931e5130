"""What else uses the CPU, measured over the time that the other checks take anyway."""

import contextlib
import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

import psutil

from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, finding

# In cores. Doctor itself competes meanwhile, so a program that spins gets less than a whole one.
ONE_PROGRAM_LIMIT = 0.75
SHARE_OF_ALL_LIMIT = 0.5
_WORTH_NAMING = 0.2
_LONGEST_S = 2.0
# The kernel counts in steps of 10 ms, so a shorter look says little.
_SHORTEST_S = 0.1


class Rivals:
    def __init__(self) -> None:
        self._since, self._before = time.monotonic(), _cpu_seconds()

    def findings(self, evidence: Evidence, parts: list[str]) -> Iterator[Finding]:
        gate_work: list[Future[Any]] = [evidence.runtime, evidence.slots]
        wait(gate_work, _LONGEST_S)
        loads = self._loads({os.getpid(), evidence.daemon.pid})
        busiest = sorted(loads.items(), key=lambda item: -item[1])[:3]
        if not busiest:
            return
        (name, pid), most = busiest[0]
        if most >= _WORTH_NAMING:
            parts.append(f"{name} uses {most:.0%} of a core")
        share = sum(loads.values()) / (psutil.cpu_count() or 1)
        if most >= ONE_PROGRAM_LIMIT:
            message = f"{name} (pid {pid}) is eating the CPU"
        elif share >= SHARE_OF_ALL_LIMIT:
            message = f"other programs use {share:.0%} of the CPU, {name} the most"
        else:
            return
        yield finding(
            "board.cpu_busy",
            message,
            expected=f"other programs under {ONE_PROGRAM_LIMIT:.0%} of a core each, and "
            f"under {SHARE_OF_ALL_LIMIT:.0%} of all cores together",
            found=", ".join(f"{who} (pid {number}) {load:.0%}" for (who, number), load in busiest),
            fix="stop it if the robot does not need it, or lower its priority",
            command=f"sudo renice 19 -p {pid}",
        )

    def _loads(self, ours: set[int | None]) -> dict[tuple[str, int], float]:
        window_s = time.monotonic() - self._since
        loads = {}
        for process, seconds in _cpu_seconds().items():
            with contextlib.suppress(psutil.Error):
                used = seconds - self._before.get(process, seconds)
                if used and not ours & {process.pid, process.ppid()}:
                    short = window_s < _SHORTEST_S
                    age_s = max(time.time() - process.create_time(), 1)
                    load = seconds / age_s if short else used / window_s
                    loads[process.name(), process.pid] = load
        return loads


def _cpu_seconds() -> dict[psutil.Process, float]:
    seconds = {}
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            seconds[process] = sum(process.cpu_times()[:2])
    return seconds
