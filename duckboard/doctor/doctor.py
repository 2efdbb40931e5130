"""Runs every check at once. One that crashes or hangs is a result like any other."""

import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from duckboard.background import in_background
from duckboard.doctor.checks import (
    board,
    bus,
    config,
    daemon,
    fit,
    installation,
    loop,
    policies,
    robot,
    runtime,
    servos,
    vetbook,
)
from duckboard.doctor.diagnosis import Diagnosis
from duckboard.doctor.evidence import DoctorOptions, Evidence
from duckboard.doctor.findings import Result, finding, no_permission
from duckboard.policy.gate import Gate

__all__ = ["Diagnosis", "DoctorOptions", "examine"]

CHECKS: dict[str, Callable[[Evidence], Result]] = {
    "runtime": runtime.check,
    "config": config.check,
    "policies": policies.check,
    "daemon": daemon.check,
    "loop": loop.check,
    "robot": robot.check,
    "board": board.check,
    "bus": bus.check,
    "servos": servos.check,
    "fit": fit.check,
    "vetbook": vetbook.check,
    "installation": installation.check,
}
# Enough for a throttled board with a cold card, and a file or two that hang the gate.
DEFAULT_TIMEOUT_S = 60


def examine(request: DoctorOptions, timeout_s: float = DEFAULT_TIMEOUT_S) -> Diagnosis:
    deadline = time.monotonic() + timeout_s
    with Gate() as gate:
        evidence = Evidence(request, gate, timeout_s)
        running = {name: in_background(partial(check, evidence)) for name, check in CHECKS.items()}
        wait(running.values(), deadline - time.monotonic())
        results = {name: _result(name, future, timeout_s) for name, future in running.items()}
    return Diagnosis(request, results)


def _result(name: str, future: Future[Result], timeout_s: float) -> Result:
    if not future.done():
        hung = finding(
            "check.hung",
            f"the {name} check did not finish",
            expected=f"an answer within {timeout_s:g} s",
            found="none",
            fix="look for the card's errors in the kernel's log, or give a longer --timeout",
            command="sudo dmesg | tail -n 30",
        )
        result = Result(f"no answer within {timeout_s:g} s", [hung])
    elif isinstance(error := future.exception(), PermissionError):
        result = Result("this user may not look", [no_permission(error.filename or f"the {name}")])
    elif error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        crashed = finding(
            "check.crashed",
            f"the {name} check crashed",
            expected="a result",
            found=f"{type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})",
            fix="this is a bug in duckboard: send this output to its maintainers",
        )
        result = Result(f"crashed with {type(error).__name__}", [crashed])
    else:
        result = future.result()
    return replace(result, findings=[replace(each, check=name) for each in result.findings])
