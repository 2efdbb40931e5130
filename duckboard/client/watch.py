"""Follows a daemon's health and state, through its stalls and restarts. It only asks."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from duckboard.client.errors import HostUnreachable
from duckboard.client.robot import Robot
from duckboard.client.snapshot import Snapshot
from duckboard.errors import RobotFault
from duckboard.protocol.state import State

_STATE_HZ = 10
_STALE_S = 2.0
_RETRY_S = 0.5


def tilt_degrees(gravity: Sequence[float]) -> float | None:
    """From upright. None where gravity was not measured."""
    x, y, z = gravity if len(gravity) == 3 else (0, 0, 0)
    return math.degrees(math.atan2(math.hypot(x, y), -z)) if math.hypot(x, y, z) > 0 else None


def sample_states(socket_path: Path, count: int, limit_s: float) -> list[State]:
    """The next `count` ticks, or those that come in time."""
    states: list[State] = []
    deadline = time.monotonic() + limit_s
    with contextlib.suppress(RobotFault), Robot(socket_path, timeout_s=limit_s) as robot:
        for state in robot.states():
            states.append(state)
            if len(states) >= count or time.monotonic() > deadline:
                break
    return states


class Watch:
    def __init__(self, connect: Callable[[], Robot]) -> None:
        """Raises if there is no daemon to begin with."""
        self._connect, self._robot = connect, connect()
        self._latest: tuple[State, float] = (State.read({}), -math.inf)
        self.recent: deque[State] = deque(maxlen=int(_STALE_S * _STATE_HZ))
        self._has_state, self._closed = threading.Event(), threading.Event()

    def start(self) -> None:
        self.glance()
        threading.Thread(target=self._follow, name="states", daemon=True).start()
        self._has_state.wait(_STALE_S)

    def close(self) -> None:
        self._closed.set()
        self._robot.close()

    def glance(self) -> Snapshot:
        """Its state is empty while no frames come, as from a stalled loop."""
        with self._reach() as robot:
            hello, health, policies = robot.hello(), robot.health(), robot.policies()
        state, received = self._latest
        if time.monotonic() - received >= _STALE_S:
            state = State.read({})
        return Snapshot(hello=hello, health=health, policies=policies, state=state)

    def _reach(self) -> Robot:
        try:
            return self._robot.another()
        except HostUnreachable:
            self._robot, cut_off = self._connect(), self._robot
            cut_off.close()
            return self._robot.another()

    def _follow(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(RobotFault), self._robot.another() as robot:
                for state in robot.states(_STATE_HZ):
                    self._latest = state, time.monotonic()
                    self.recent.append(state)
                    self._has_state.set()
                    if self._closed.is_set():
                        return
            self._latest = State.read({}), -math.inf
            self.recent.clear()
            self._closed.wait(_RETRY_S)
