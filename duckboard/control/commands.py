"""What clients have asked for, and its smoothed form."""

import math
from collections import deque
from dataclasses import dataclass
from enum import Enum

from duckboard.config.settings import Settings

Vector = tuple[float, ...]
STILL: Vector = (0.0, 0.0, 0.0)
LEVEL_HEAD: Vector = (0.0, 0.0, 0.0, 0.0)
STANDING_TWIST = 0.05
_ARRIVED = 1e-7


class Power(Enum):
    DISABLED = "disabled"
    ENABLED = "enabled"
    HALTED = "halted"
    HOME = "home"
    RELAXED = "relaxed"


@dataclass(frozen=True, eq=False)
class Order:
    """Compared by identity, so that the same power asked for twice is obeyed twice."""

    power: Power


class Commands:
    """Written by the socket and read by the tick. Each value is replaced whole, so no lock."""

    def __init__(self) -> None:
        self.order = Order(Power.DISABLED)
        self.move: tuple[Vector, float] = (STILL, -math.inf)
        """The twist, and when it arrived."""
        self.head = LEVEL_HEAD
        self.pose: Vector | None = None
        self.mouth_rad = 0.0
        self.skills: deque[str] = deque(maxlen=4)

    @property
    def enabled(self) -> bool:
        return self.order.power is Power.ENABLED

    def disable(self) -> None:
        # A relax or a halt that the tick has yet to see must stand.
        if self.order.power in (Power.ENABLED, Power.HOME):
            self.order = Order(Power.DISABLED)

    def halt(self) -> None:
        """After a fault: stop where the joints are, until someone asks again."""
        if self.order.power not in (Power.HALTED, Power.RELAXED):
            self.order = Order(Power.HALTED)


class SmoothedCommands:
    def __init__(self, settings: Settings) -> None:
        self._twist_alpha = settings.control.cmd_alpha
        self._head_alpha = settings.control.head_alpha
        self._deadman_s = settings.safety.deadman_ms / 1000
        self.requested = self.twist = self.pose = STILL
        self.head = LEVEL_HEAD
        self.posing = False
        self.expired = False

    def follow(self, commands: Commands, now: float) -> None:
        self.requested, arrived = commands.move
        self.expired = now - arrived > self._deadman_s and self.requested != STILL
        wanted = STILL if self.expired else self.requested
        if self.twist != wanted:
            self.twist = _approach(self.twist, wanted, self._twist_alpha)
        if self.head != (head := commands.head):
            self.head = _approach(self.head, head, self._head_alpha)
        pose = commands.pose
        self.posing = pose is not None
        self.pose = STILL if pose is None else _approach(self.pose, pose, self._head_alpha)


def _approach(current: Vector, wanted: Vector, alpha: float) -> Vector:
    # Without an end, the approach to zero would feed the network denormal numbers.
    if math.dist(current, wanted) < _ARRIVED:
        return wanted
    return tuple([now + alpha * (goal - now) for now, goal in zip(current, wanted, strict=True)])
