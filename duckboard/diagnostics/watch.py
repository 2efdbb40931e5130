"""Follows a daemon's health and state, through its stalls and restarts. It only asks."""

import contextlib
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from duckboard.errors import RobotFault
from duckboard.protocol import jsonrpc
from duckboard.protocol.client import Client
from duckboard.protocol.jsonrpc import Json

_STATE_HZ = 10
_STALE_S = 2.0
_RETRY_S = 0.5


@dataclass(frozen=True)
class Glance:
    hello: Json
    health: Json
    policies: Json
    state: Json
    """Empty while no frames come, as from a stalled loop or a robotd without its servos."""


def tilt_degrees(gravity: Sequence[float | None]) -> float | None:
    """From upright. A daemon sends null for a number that is not finite."""
    x, y, z = (math.nan if part is None else part for part in gravity)
    return math.degrees(math.atan2(math.hypot(x, y), -z)) if math.hypot(x, y, z) > 0 else None


def sample_states(socket_path: Path, count: int, limit_s: float) -> list[Json]:
    """The next `count` ticks, or those that come in time."""
    states: list[Json] = []
    deadline = time.monotonic() + limit_s
    with contextlib.suppress(RobotFault), Client(socket_path, limit_s) as client:
        for state in client.states():
            states.append(state)
            if len(states) >= count or time.monotonic() > deadline:
                break
    return states


class Watch:
    def __init__(self, socket_path: Path) -> None:
        self._socket_path = socket_path
        self._latest: tuple[Json, float] = ({}, -math.inf)
        self._has_state, self._closed = threading.Event(), threading.Event()

    def start(self) -> None:
        """Raises if there is no daemon to begin with."""
        self.glance()
        threading.Thread(target=self._follow, name="states", daemon=True).start()
        self._has_state.wait(_STALE_S)

    def close(self) -> None:
        self._closed.set()

    def glance(self) -> Glance:
        with Client(self._socket_path) as client:
            hello = client.call("hello", api_version=jsonrpc.API_VERSION)
            health, policies = client.call("robot.health"), client.call("robot.policies")
        state, received = self._latest
        fresh = time.monotonic() - received < _STALE_S
        return Glance(hello, health, policies, state if fresh else {})

    def _follow(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(RobotFault), Client(self._socket_path) as client:
                for state in client.states(_STATE_HZ):
                    self._latest = state, time.monotonic()
                    self._has_state.set()
                    if self._closed.is_set():
                        return
            self._latest = {}, -math.inf
            self._closed.wait(_RETRY_S)
