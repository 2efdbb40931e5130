"""A script asks for one scenario after another, and may choose each by how the last one went."""

import cmath
import math
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from duckboard.bodies.twin.figures import LONGEST_DELAY_MS, Figures
from duckboard.model.file import Model
from duckboard.policy.network import Network
from duckboard.policy.runtime import Session
from duckboard.quantities import Twist
from duckboard.robot import TRAINED_TWIST
from duckboard.trial.results import Run
from duckboard.trial.run.scenarios import (
    FORWARD,
    STAND,
    STILL,
    TURN_LEFT,
    Course,
    Scenario,
)

T = TypeVar("T")
MakeNetwork = Callable[[Model, Session], Network]

PUSH_STEP = 0.05  # m/s, added to the trunk's velocity
_PUSHES = [PUSH_STEP * step for step in range(1, 21)]
_DELAYS_MS = range(5, LONGEST_DELAY_MS + 1, 5)
_SPEED_STEPS = 20
_GOING = (0.02, 0.02, 0.08)  # m/s and rad/s: more than a lean or a twist of the trunk gives
_STROLL = (0.15, 0.0, 0.0)
_SIDES = 4


class Conditions(Struct, frozen=True):
    body: str
    figures: Figures
    noise: int = 0
    """Seeds the sensors' noise."""
    network: MakeNetwork = Network
    """Makes the network on trial, which a search replaces with a corrected one."""
    fallen_rad: float = math.radians(60)
    film: bool = False


Script = Generator[tuple[Scenario, Conditions], Run, T]


def through(course: Course, conditions: Conditions) -> Script[list[Run]]:
    """Up to its first mishap."""
    runs: list[Run] = []
    for scenario in course:
        runs.append((yield scenario, conditions))
        if runs[-1].mishap:
            break
    return runs


def stays_up(course: Course, conditions: Conditions) -> Script[bool]:
    return not (yield from through(course, conditions))[-1].mishap


def starting_speed(axis: int, sign: int, conditions: Conditions) -> Script[float | None]:
    """The lowest that sets it going from rest, or None if it falls.

    A slow command can sustain a gait that it cannot start, so each try begins anew.
    """
    step, fell = TRAINED_TWIST[axis] / _SPEED_STEPS, False

    def stays_put(speed: float) -> Script[bool]:
        nonlocal fell
        vx, vy, vyaw = (sign * speed * (axis == each) for each in range(3))
        run = yield Scenario("start", 2.0, (vx, vy, vyaw), lead_s=0.3), conditions
        fell = fell or run.mishap is not None
        return not run.reached or sign * run.reached[axis] < _GOING[axis]

    speeds = [step * number for number in range(1, _SPEED_STEPS + 1)]
    too_slow = yield from _largest(speeds, stays_put)
    return None if fell else round(too_slow + step, 6)


def largest_push(conditions: Conditions, walking: bool) -> Script[float]:
    """From four sides, each at another moment of the stride."""
    twist: Twist = _STROLL if walking else STILL

    def survives(speed: float) -> Script[bool]:
        pushes = (cmath.rect(speed, side * math.tau / _SIDES) for side in range(_SIDES))
        course = tuple(
            Scenario("push", 1.9, twist, push=(push.real, push.imag), push_s=0.5 + 0.05 * side)
            for side, push in enumerate(pushes)
        )
        return stays_up(course, conditions)

    return _largest(_PUSHES, survives)


def largest_delay(conditions: Conditions, walking: bool) -> Script[float]:
    course: Course = (STAND,)
    if walking:
        course = (FORWARD, replace(TURN_LEFT, seconds=1.5, lead_s=0.0, carries_on=True))

    def survives(delay_ms: float) -> Script[bool]:
        figures = replace(conditions.figures, delay_ms=delay_ms)
        return stays_up(course, replace(conditions, figures=figures))

    return _largest(_DELAYS_MS, survives)


def _largest(levels: Sequence[float], holds: Callable[[float], Script[bool]]) -> Script[float]:
    """The last level at which something holds, by bisection; 0 if it holds at none."""
    low, high = -1, len(levels)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if (yield from holds(levels[middle])) else (low, middle)
    return float(levels[low]) if low >= 0 else 0.0
