"""Measures one kind of work at its usual size and at ten times that, in turns."""

import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.host.cache import CHECKOUT
from tools.host.programs import run
from tools.scaling.inputs import write_input

TIMES = 10
# Linear work gives ten, give or take the noise; quadratic work would give a hundred.
MOST_GROWTH = 12
_LEAST_MB = 1.0  # less is the allocator's noise


@dataclass(frozen=True)
class Growth:
    work: str
    cpu_s: tuple[float, float]
    memory_mb: tuple[float, float]

    @property
    def cpu_ratio(self) -> float:
        return self.cpu_s[1] / self.cpu_s[0]

    @property
    def memory_ratio(self) -> float:
        return max(self.memory_mb[1], _LEAST_MB) / max(self.memory_mb[0], _LEAST_MB)

    @property
    def linear(self) -> bool:
        return max(self.cpu_ratio, self.memory_ratio) <= MOST_GROWTH


def measure_growth(work: str, rounds: int) -> Growth:
    costs: dict[int, list[list[float]]] = {1: [], TIMES: []}
    with tempfile.TemporaryDirectory() as scratch:
        for times in costs:
            write_input(work, times, Path(scratch, str(times)))
        for times in [*costs] * rounds:
            arguments = (work, str(times), Path(scratch, str(times)))
            printed = run(sys.executable, "-m", "tools.scaling.work", *arguments, cwd=CHECKOUT)
            costs[times].append(json.loads(printed))

    def medians(column: int) -> tuple[float, float]:
        usual, large = (statistics.median(row[column] for row in rows) for rows in costs.values())
        return usual, large

    return Growth(work, medians(0), medians(1))
