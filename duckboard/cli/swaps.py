"""Prints how a change of policies ended."""

import contextlib
import time
from collections.abc import Callable, Iterator

from duckboard.cli.output import echo, echo_json
from duckboard.cli.robot_status import echo_slot_warnings
from duckboard.cli.slots import echo_slots
from duckboard.client.swaps import Swap
from duckboard.errors import Fault

_QUIET_S = 1.0  # a change that ends by then needs no word of its progress


def echo_swap(swap: Swap, as_json: bool) -> None:
    if as_json:
        echo_json({"ok": True, **swap.to_json()})
        return
    for warning in swap.warnings:
        echo(f"warning: {warning}")
    echo_slot_warnings(swap.slots)
    echo(swap.reason or ("swapped:" if swap.unhealthy else "swapped; now running:"))
    echo_slots(swap.slots)
    if swap.unhealthy:
        echo(f"warning: the robot is unhealthy: {swap.unhealthy}")


def progress_teller() -> Callable[[str], None]:
    started, told = time.monotonic(), None

    def tell(progress: str) -> None:
        nonlocal told
        if progress != told and time.monotonic() - started >= _QUIET_S:
            told = progress
            echo(progress, err=True)

    return tell


@contextlib.contextmanager
def naming(copy: str, source: str) -> Iterator[None]:
    """A fault speaks of the file that the user gave, not of its copy on the robot."""
    try:
        yield
    except Fault as fault:
        fault.message = fault.message.replace(f"{copy}: ", f"{source}: ")
        raise
