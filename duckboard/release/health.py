"""Asks the running daemon whether it may be restarted, and whether it does as well as before."""

import time
from collections.abc import Callable

from duckboard.client.errors import CallFailed, DaemonUnreachable, SocketForbidden
from duckboard.client.motion import ask_if_safe
from duckboard.client.robot import Robot
from duckboard.client.snapshot import Snapshot
from duckboard.protocol.health import Health
from duckboard.release.errors import NotSafe
from duckboard.release.machine import Machine
from duckboard.release.slots import lost_slots

# One slow second is the board's doing. This many bad answers in one watch are the release's.
_STRIKES = 3
_TIMEOUT_S = 5


def snapshot(machine: Machine) -> Snapshot | None:
    try:
        with Robot(machine.socket, timeout_s=_TIMEOUT_S) as robot:
            return Snapshot(health=robot.health(), policies=robot.policies())
    except (DaemonUnreachable, CallFailed):
        return None


def wait_until_safe(machine: Machine, meanwhile: Callable[[], None] = lambda: None) -> None:
    """`meanwhile` may raise, to end the wait."""
    deadline = time.monotonic() + machine.timeouts.safe_s
    announced = False
    while reason := _why_unsafe(machine):
        meanwhile()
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
        answer = ask_if_safe(machine.socket)
    except SocketForbidden:
        raise
    except (DaemonUnreachable, CallFailed) as fault:
        return f"its daemon does not answer ({fault.found})"
    return None if answer is None or answer.safe else answer.reason or "it is moving"


def regression(before: Snapshot | None, now: Snapshot | None, *, may_drop: bool) -> str | None:
    """How the robot is worse than `before`. A fault that it already had does not count."""
    if now is None:
        return "the agent does not answer"
    if now.health.unhealthy and not (before and _same_fault(before.health, now.health)):
        return now.health.summary
    if before is None:
        return None
    if lost := lost_slots(before.policies.slots, now.policies.slots, may_drop=may_drop):
        return "; ".join(lost)
    old, new = before.health, now.health
    newly_missing = set(new.bus.missing) - set(old.bus.missing)
    # A later release may degrade for what this one only warned of.
    was_known = bool(new.codes) and new.codes <= {warning.code for warning in old.warnings}
    if (old.healthy and not (new.healthy or was_known)) or (newly_missing and not old.unhealthy):
        return f"newly degraded: {new.reason}"
    return None


def _same_fault(old: Health, new: Health) -> bool:
    """A daemon that is unhealthy and gives no code may have had any fault."""
    return old.unhealthy and (not old.codes or new.codes <= old.codes)


def watch(machine: Machine, before: Snapshot | None, *, may_drop: bool = False) -> str | None:
    """Wait for the agent to come up, then see that it stays so. Returns what went wrong."""
    timeouts = machine.timeouts
    deadline = time.monotonic() + timeouts.start_s
    is_up, strikes, ticks = False, 0, 0
    while True:
        now = snapshot(machine)
        if now and (loop := now.health.control_loop):
            if loop.ticks < ticks:
                return "the agent died and was started again"
            ticks = loop.ticks
        problem = regression(before, now, may_drop=may_drop)
        if not (is_up or problem):
            is_up, deadline = True, time.monotonic() + timeouts.watch_s
            machine.say(f"watching its health for {timeouts.watch_s:g} s")
        strikes += bool(is_up and problem)
        if strikes >= _STRIKES or (time.monotonic() >= deadline and not (is_up and problem)):
            return problem
        time.sleep(timeouts.poll_s)
