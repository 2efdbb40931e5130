"""Waits for an accepted change of policies, and says how it ended."""

import time
from collections.abc import Sequence

from duckboard.cli.output import echo, echo_json
from duckboard.cli.slots import echo_slots
from duckboard.errors import Fault, RobotFault
from duckboard.protocol.client import Client
from duckboard.protocol.jsonrpc import Json

# The gate may take 10 s twice over, after a start that takes as long on the board.
TIMEOUT_S = 60


def report_swap(
    client: Client, slots: Sequence[str], wanted: str | None, reason: str | None, as_json: bool
) -> None:
    """`wanted` is the path, "none", or None for a reset."""
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        policies = client.call("robot.policies")
        ours = [slot for slot in policies.get("slots", []) if slot.get("slot") in slots]
        # robotd does not say whether a change is under way, so there the slots must tell.
        arrived = reason or all(_shows(slot, wanted) for slot in ours)
        if not policies.get("pending", not arrived):
            break
        if time.monotonic() > deadline:
            raise RobotFault(
                f"the change was accepted, but has not been applied after {TIMEOUT_S} s",
                expected="a swap within a few seconds",
                found="none",
                fix="see `duckboard status`: a stalled loop takes no new policy",
            )
        time.sleep(0.05)
    for slot in ours:
        if slot.get("error"):
            raise Fault(
                f"{slot['slot']} did not load, and still runs {slot.get('path') or 'nothing'}",
                expected="a policy that loads and warms up",
                found=slot["error"],
                fix=f"mend the file and load it again, or run: duckboard reset {slot['slot']}",
            )
    health = client.call("robot.health")
    unhealthy = None if health.get("healthy") or health.get("degraded") else health.get("reason")
    if as_json:
        outcome = {"changed": not reason, "reason": reason, "unhealthy": unhealthy}
        echo_json({"ok": True, **outcome, "slots": ours})
        return
    for slot in ours:
        for warning in slot.get("warnings", ()):
            echo(f"warning: {slot['slot']}: {warning}")
    echo(reason or ("swapped:" if unhealthy else "swapped; now running:"))
    echo_slots(ours)
    if unhealthy:
        echo(f"warning: the robot is unhealthy: {unhealthy}")


def _shows(slot: Json, wanted: str | None) -> bool:
    if wanted is None:
        return not slot.get("overridden") and not slot.get("error")
    return bool(slot.get("error")) or slot.get("path") == (None if wanted == "none" else wanted)
