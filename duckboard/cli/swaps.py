"""Prints how a change of policies ended."""

from duckboard.cli.output import echo, echo_json
from duckboard.cli.robot_status import echo_slot_warnings
from duckboard.cli.slots import echo_slots
from duckboard.client.swaps import Swap


def echo_swap(swap: Swap, as_json: bool) -> None:
    if as_json:
        echo_json({"ok": True, **swap.to_json()})
        return
    echo_slot_warnings(swap.slots)
    echo(swap.reason or ("swapped:" if swap.unhealthy else "swapped; now running:"))
    echo_slots(swap.slots)
    if swap.unhealthy:
        echo(f"warning: the robot is unhealthy: {swap.unhealthy}")
