"""What a list of tick starts says about a loop."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import quantiles

from duckboard.robot import CONTROL_HZ


def rate_error_percent(starts: Sequence[float]) -> float:
    hz = (len(starts) - 1) / (starts[-1] - starts[0])
    return 100 * abs(hz / CONTROL_HZ - 1)


def p99_period_error_ms(starts: Sequence[float]) -> float:
    errors = [abs(after - before - 1 / CONTROL_HZ) for before, after in pairwise(starts)]
    return _p99_ms(errors)


def p99_gap_ms(stopwatch: str, since: float) -> float:
    """Each line has a read's end and a write's start. The last may be half written."""
    ticks = (map(float, line.split()) for line in stopwatch.split("\n")[:-1])
    return _p99_ms([written - read for read, written in ticks if read >= since])


def _p99_ms(seconds: Sequence[float]) -> float:
    return 1000 * quantiles(seconds, n=100, method="inclusive")[-1]
