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
    return 1000 * quantiles(errors, n=100, method="inclusive")[-1]
