"""Asks the running daemon whether it may be restarted, and whether it does as well as before."""

import re
import time
from dataclasses import dataclass

from duckboard.protocol.client import CallFailed, Client, DaemonUnreachable, SocketForbidden
from duckboard.protocol.jsonrpc import Json
from duckboard.release.errors import NotSafe
from duckboard.release.machine import Machine
from duckboard.release.slots import lost_slots

# One slow second is the board's doing. This many bad answers in one watch are the release's.
_STRIKES = 3
_TIMED_OUT = "timed out"


@dataclass(frozen=True)
class Snapshot:
    health: Json
    policies: Json

    @property
    def unhealthy(self) -> bool:
        return not (self.health.get("healthy") or self.health.get("degraded"))

    @property
    def reason(self) -> str:
        return str(self.health.get("reason"))

    @property
    def missing(self) -> set[int]:
        return set(self.health.get("bus", {}).get("missing") or [])

    @property
    def ticks(self) -> int:
        return int(self.health.get("control_loop", {}).get("ticks", 0))


def snapshot(machine: Machine) -> Snapshot | None:
    try:
        with Client(machine.socket) as client:
            return Snapshot(client.call("robot.health"), client.call("robot.policies"))
    except (DaemonUnreachable, CallFailed):
        return None


def wait_until_safe(machine: Machine) -> None:
    deadline = time.monotonic() + machine.timeouts.safe_s
    announced = False
    while reason := _why_unsafe(machine):
        if time.monotonic() >= deadline:
            raise NotSafe(
                f"the robot is not safe to restart: {reason}",
                expected=f"that it stands still within {machine.timeouts.safe_s:g} s",
                found=reason,
                fix="stop the robot, and run this again; nothing was switched",
            )
        if not announced:
            machine.say(f"waiting for the robot: {reason}")
            announced = True
        time.sleep(machine.timeouts.poll_s)


def _why_unsafe(machine: Machine) -> str | None:
    try:
        with Client(machine.socket) as client:
            answer = client.call("robot.safeToRestart")
    except SocketForbidden:
        raise
    except DaemonUnreachable as fault:
        # With no daemon nothing drives the servos. One that is slow to answer may well do so.
        return "its daemon does not answer" if fault.found == _TIMED_OUT else None
    return None if answer.get("safe") else str(answer.get("reason") or "it is moving")


def regression(before: Snapshot | None, now: Snapshot | None, *, may_drop: bool) -> str | None:
    """How the robot is worse than `before`. A fault that it already had does not count."""
    if now is None:
        return "the agent does not answer"
    if now.unhealthy and not (before and _same_fault(before, now)):
        return f"unhealthy: {now.reason}"
    if before is None:
        return None
    if lost := lost_slots(before.policies, now.policies, may_drop=may_drop):
        return "; ".join(lost)
    was_healthy = before.health.get("healthy") and not now.health.get("healthy")
    if was_healthy or (now.missing - before.missing and not before.unhealthy):
        return f"newly degraded: {now.reason}"
    return None


def _same_fault(before: Snapshot, now: Snapshot) -> bool:
    """Reasons hold measurements, which differ from one second to the next."""
    old, new = (re.sub(r"[\d.]+", "", each.reason) for each in (before, now))
    return before.unhealthy and old == new


def watch(machine: Machine, before: Snapshot | None, *, may_drop: bool = False) -> str | None:
    """Wait for the agent to come up, then see that it stays so. Returns what went wrong."""
    timeouts = machine.timeouts
    deadline = time.monotonic() + timeouts.start_s
    is_up, strikes, ticks = False, 0, 0
    while True:
        now = snapshot(machine)
        if now:
            if now.ticks < ticks:
                return "the agent died and was started again"
            ticks = now.ticks
        problem = regression(before, now, may_drop=may_drop)
        if not (is_up or problem):
            is_up, deadline = True, time.monotonic() + timeouts.watch_s
            machine.say(f"watching its health for {timeouts.watch_s:g} s")
        strikes += bool(is_up and problem)
        if strikes >= _STRIKES or (time.monotonic() >= deadline and not (is_up and problem)):
            return problem
        time.sleep(timeouts.poll_s)
