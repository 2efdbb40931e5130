"""Waits for an accepted change of policies, and finds how it ended."""

import time
from collections.abc import Sequence

from duckboard.client.robot import Robot
from duckboard.errors import Fault, RobotFault
from duckboard.protocol.answers import Intent
from duckboard.protocol.changes import Replaced
from duckboard.protocol.jsonrpc import Json
from duckboard.protocol.message import Message
from duckboard.protocol.policies import Slot

# The gate may take 10 s twice over, after a start that takes as long on the board.
TIMEOUT_S = 60


class Swap(Message):
    changed: bool
    reason: str | None
    """Why nothing had to change."""
    unhealthy: str | None
    """Why the robot is unhealthy afterwards, if it is."""
    slots: Sequence[Slot]
    warnings: Sequence[str] = ()
    """About the change itself. Each slot has its own."""

    def to_json(self) -> Json:
        return {**super().to_json(), "slots": [slot.to_json() for slot in self.slots]}


def await_swap(robot: Robot, slots: Sequence[str], wanted: str | None, intent: Intent) -> Swap:
    """`wanted` is the path, "none", or None for a reset. Raises if a slot failed to load."""
    limit_s = max(TIMEOUT_S, robot.timeout_s)
    deadline = time.monotonic() + limit_s
    while True:
        policies = robot.policies()
        ours = [slot for slot in policies.slots if slot.slot in slots]
        # robotd does not say whether a change is under way, so there the slots must tell.
        arrived = intent.reason or all(_shows(slot, wanted) for slot in ours)
        if arrived if policies.pending is None else not policies.pending:
            break
        if time.monotonic() > deadline:
            raise RobotFault(
                f"the change was accepted, but has not been applied after {limit_s:g} s",
                expected="a swap within a few seconds",
                found="none",
                fix="see `duckboard status`: a stalled loop takes no new policy",
            )
        time.sleep(0.05)
    for slot in ours:
        if slot.error:
            raise Fault(
                f"{slot.slot} did not load, and still runs {slot.path or 'nothing'}",
                expected="a policy that loads and warms up",
                found=slot.error,
                fix=f"mend the file and load it again, or run: duckboard reset {slot.slot}",
            )
        if wanted and not _shows(slot, wanted) and not intent.reason:
            raise Replaced.by(slot.slot, wanted, slot.path or "none")
    health = robot.health()
    unhealthy = health.reason if health.unhealthy else None
    return Swap(changed=not intent.reason, reason=intent.reason, unhealthy=unhealthy, slots=ours)


def _shows(slot: Slot, wanted: str | None) -> bool:
    if wanted is None:
        return not slot.overridden and not slot.error
    return bool(slot.error) or slot.path == (None if wanted == "none" else wanted)
