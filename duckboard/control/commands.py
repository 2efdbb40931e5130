"""What clients have asked for, held within limits, and its smoothed form."""

import math
from collections import deque

from msgspec import Struct

from duckboard.config.settings import Mode, Settings
from duckboard.control.phases import RULES, PhaseEvent

Vector = tuple[float, ...]
Limits = tuple[str, ...]
"""The names in `limited_by`."""
STILL: Vector = (0.0, 0.0, 0.0)
LEVEL_HEAD: Vector = (0.0, 0.0, 0.0, 0.0)
STANDING_TWIST = 0.05
_ARRIVED = 1e-7


class Order(Struct, frozen=True):
    event: PhaseEvent
    servo_ids: tuple[int, ...] = ()
    """Those to reboot once torque is off."""


class Commands:
    """Written by the socket and read by the tick. Each value is replaced whole, so no lock."""

    def __init__(self, settings: Settings) -> None:
        self._guards = guards = settings.duckboard.guards
        self._deadman_s = settings.safety.deadman_ms / 1000
        self._most_twist = self._twist_limited_to = guards.twist_limits(settings.policy.mode)
        self._halted = False
        self._most_head = (guards.max_head_rad,) * len(LEVEL_HEAD)
        self._most_pose = guards.max_pose_z, guards.max_pose_rad, guards.max_pose_rad
        self.orders: deque[Order] = deque()
        """A queue, so that no order can overwrite another before the tick has seen it."""
        self.granted = False
        """Whether the robot is enabled, as far as the tick has obeyed. Only the tick writes it."""
        self.move: tuple[Vector, Vector, float] = (STILL, STILL, -math.inf)
        """The twist as it was requested and as it is allowed, and when it arrived."""
        self.head: tuple[Vector, float | None] = (LEVEL_HEAD, None)
        """The angles, and their own smoothing if they came with one."""
        self.pose: Vector | None = None
        self.limits: Limits = ()
        self.mouth_rad = 0.0
        self.skills: deque[str] = deque(maxlen=4)

    @property
    def enabled(self) -> bool:
        """Once the orders that wait have been obeyed."""
        waiting = self.orders.copy()
        if not waiting:
            return self.granted
        return not RULES[waiting[-1].event].withdraws

    def order(self, event: PhaseEvent, servo_ids: tuple[int, ...] = ()) -> None:
        self.orders.append(Order(event, servo_ids))

    def limit_twist(self, mode: Mode) -> None:
        """The tick calls this. The limits hold from the next command on."""
        self._most_twist = self._guards.twist_limits(mode)

    def set_twist(self, twist: Vector, now: float) -> None:
        requested, allowed, arrived = self.move
        if self._halted:
            self._halted = twist != STILL and now - arrived <= self._deadman_s
            allowed = self._allowed_twist(twist)
        # A trial sends the same twist on every tick.
        elif twist != requested or self._twist_limited_to is not self._most_twist:
            allowed = self._allowed_twist(twist)
        self.move = twist, allowed, now

    def halt(self) -> None:
        """Stand still, until whoever steers lets go: a zero twist, or none for the deadman time."""
        requested, _, arrived = self.move
        self._halted = requested != STILL
        self.move = requested, self._allowed_twist(requested), arrived

    def resume(self) -> None:
        requested, _, arrived = self.move
        self._halted = False
        self.move = requested, self._allowed_twist(requested), arrived

    def _allowed_twist(self, twist: Vector) -> Vector:
        self._twist_limited_to = most = self._most_twist
        allowed = self._limit("max_velocity", twist, most)
        self._mark("stopping", self._halted)
        return STILL if self._halted else allowed

    def set_head(self, angles: Vector, alpha: float | None = None) -> None:
        self.head = self._limit("max_head", angles, self._most_head), alpha

    def set_pose(self, pose: Vector | None) -> None:
        allowed = self._limit("max_pose", pose or STILL, self._most_pose)
        self.pose = pose and allowed

    def _limit(self, name: str, wanted: Vector, bounds: Vector) -> Vector:
        allowed = _within(wanted, STILL + STILL, bounds)
        self._mark(name, allowed != wanted)
        return allowed

    def _mark(self, name: str, limited: bool) -> None:
        if limited != (name in self.limits):
            self.limits = tuple(sorted({*self.limits} ^ {name}))


class SmoothedCommands:
    def __init__(self, settings: Settings) -> None:
        self._alpha = settings.control.cmd_alpha
        self._head_alpha = settings.control.head_alpha
        self._deadman_s = settings.safety.deadman_ms / 1000
        self._period_s = 1 / settings.control.hz
        self._most_change: Vector | None = None
        self.requested = self.twist = self.pose = STILL
        self.head = LEVEL_HEAD
        self.pinned = False
        """A body pose hides the twist from the network, unless the twist has to slow down first."""
        self.limits: Limits = ()

    def limit_acceleration(self, limits: Vector) -> None:
        """For each axis of the twist, in m/s² or rad/s². Zero is no limit."""
        changes = tuple(limit * self._period_s or math.inf for limit in limits)
        self._most_change = changes if any(limits) else None

    def start_from_rest(self) -> None:
        """A gait that takes over must accelerate too, whatever was asked for meanwhile."""
        if self._most_change:
            self.twist = STILL

    def follow(self, commands: Commands, now: float, stopping: bool) -> None:
        self.requested, wanted, arrived = commands.move
        self.limits = commands.limits
        pose = commands.pose
        posing = pose is not None
        self.pinned = posing and not self._most_change
        expired = now - arrived > self._deadman_s
        if (expired or stopping or posing) and wanted != STILL:
            self.limits += ("deadman" if expired else "stopping" if stopping else "body_pose",)
            wanted = STILL
        if self.twist != wanted:
            twist = _approach_three(self.twist, wanted, self._alpha)
            self.twist = self._accelerate(twist, self._most_change) if self._most_change else twist
        head, alpha = commands.head
        if self.head is not head:
            self.head = _approach(self.head, head, self._head_alpha if alpha is None else alpha)
        self.pose = STILL if pose is None else _approach_three(self.pose, pose, self._alpha)

    def _accelerate(self, twist: Vector, most_change: Vector) -> Vector:
        allowed = _within(twist, self.twist, most_change)
        if allowed != twist:
            self.limits += ("acceleration",)
        return allowed


def _within(values: Vector, centres: Vector, bounds: Vector) -> Vector:
    return tuple(
        min(max(value, centre - bound), centre + bound)
        for value, centre, bound in zip(values, centres, bounds, strict=False)
    )


def _approach(current: Vector, wanted: Vector, alpha: float) -> Vector:
    # Without an end, the approach to zero would feed the network denormal numbers.
    if math.dist(current, wanted) < _ARRIVED:
        return wanted
    return tuple([now + alpha * (goal - now) for now, goal in zip(current, wanted, strict=True)])


def _approach_three(current: Vector, wanted: Vector, alpha: float) -> Vector:
    """The same for a quarter of the cost, since a gamepad's twist changes on every tick."""
    if math.dist(current, wanted) < _ARRIVED:
        return wanted
    (x, y, z), (to_x, to_y, to_z) = current, wanted
    return x + alpha * (to_x - x), y + alpha * (to_y - y), z + alpha * (to_z - z)
