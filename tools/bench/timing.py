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
    return p99_ms(errors)


def gaps_s(stopwatch: str, since: float) -> list[float]:
    """Each line has a read's end and a write's start. The last may be half written."""
    ticks = (map(float, line.split()) for line in stopwatch.split("\n")[:-1])
    return [written - read for read, written in ticks if read >= since]


def p99_ms(seconds: Sequence[float]) -> float:
    return 1000 * quantiles(seconds, n=100, method="inclusive")[-1]
