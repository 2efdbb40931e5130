"""Tells a network that asks for what no motion could want.

A sound one asks for targets up to 2 rad from home, past the joints' ranges, since a far target is
how it asks for torque. In a hard stumble one joint after another sweeps over 2 rad a tick, but
none swings to and fro.
"""

import math

from duckboard.config.settings import GuardSettings
from duckboard.control.commands import Vector
from duckboard.control.falls import Falls
from duckboard.control.motions import ticks_in


class RunawayGuard:
    def __init__(self, guards: GuardSettings, falls: Falls, hz: int) -> None:
        self._most_reach, self._most_step = guards.runaway_reach_rad, guards.runaway_step_rad
        self._trips_after = max(1, ticks_in(guards.runaway_ms / 1000, hz))
        self._falls = falls
        self._previous: Vector | None = None
        self._steps: list[float] = []
        """Each joint's, on the last wild tick."""
        self._wild_ticks = 0

    def restart(self) -> None:
        self._previous, self._wild_ticks = None, 0

    def judge(self, action: Vector, scale: float, head: Vector) -> str | None:
        """What the network has done, once it has done so for long enough."""
        previous, self._previous = self._previous or action, action
        reach = scale * math.hypot(*action)
        # The distance bounds each joint's step, so most ticks need no more.
        if reach <= self._most_reach and scale * math.dist(action, previous) <= self._most_step:
            self._wild_ticks = 0
            return None
        steps = [scale * (new - old) for new, old in zip(action, previous, strict=True)]
        earlier, self._steps = self._steps if self._wild_ticks else [0.0] * len(steps), steps
        # Only a step that does not go on with the one before is part of a swing.
        step = max(abs(now) * (now * then <= 0) for now, then in zip(steps, earlier, strict=True))
        # A head that is told to turn far is no sign of anything.
        too_far = reach > self._most_reach + math.hypot(*head)
        # On its back a sound network is wild too, so only a robot that stands can start the count.
        counts = (too_far or step > self._most_step) and (self._wild_ticks or self._falls.steady)
        self._wild_ticks = self._wild_ticks + 1 if counts else 0
        if self._wild_ticks < self._trips_after:
            return None
        if too_far:
            return f"it asked for a pose {reach:.3g} rad from home (limit {self._most_reach:g})"
        return f"it swung a joint by {step:.3g} rad in one tick (limit {self._most_step:g})"
