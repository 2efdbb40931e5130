"""Measures one kind of work at its usual size and at ten times that, in turns."""

import json
import sys
import tempfile
from pathlib import Path

from tools.bench.growth.inputs import USUAL, write_input
from tools.bench.rows import Row
from tools.host.cache import CHECKOUT
from tools.host.programs import run

TIMES = 10
# Linear work gives ten, give or take the noise; quadratic work would give a hundred.
MOST_GROWTH = 12
_LEAST_MB = 1.0  # less is the allocator's noise


def measure_growth(rounds: int) -> list[Row]:
    return [row for work in USUAL for row in _measure(work, rounds)]


def _measure(work: str, rounds: int) -> list[Row]:
    """The floor of each row is the same work at its usual size."""
    costs: dict[int, list[list[float]]] = {1: [], TIMES: []}
    with tempfile.TemporaryDirectory() as scratch:
        for times in costs:
            write_input(work, times, Path(scratch, str(times)))
        for times in [*costs] * rounds:
            arguments = (work, str(times), Path(scratch, str(times)))
            printed = run(sys.executable, "-m", "tools.bench.growth.work", *arguments, cwd=CHECKOUT)
            costs[times].append(json.loads(printed))
    cpu, usual_cpu = ([1000 * cpu_s for cpu_s, _ in costs[times]] for times in (TIMES, 1))
    memory, usual_memory = ([max(mb, _LEAST_MB) for _, mb in costs[times]] for times in (TIMES, 1))
    title = f"{TIMES} x {USUAL[work]}"
    return [
        Row(f"{work}_cpu", f"{title}: CPU time", "ms", cpu, usual_cpu, times=MOST_GROWTH),
        Row(f"{work}_memory", f"{title}: memory", "MB", memory, usual_memory, times=MOST_GROWTH),
    ]
