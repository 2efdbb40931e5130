"""The live table of `servo watch`."""

import contextlib
import math
import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from duckboard import robot
from duckboard.bodies.bus.port import BusPort
from duckboard.servos.links import CHAINS, DEVICES, LinkCounts, bad_links

WINDOW = 50
_SHOWN_EVERY_S = 0.25
# A person cannot wiggle a cable faster, and it leaves the board's processor idle.
_PAUSE_S = 0.01


def watch_links(
    wire: BusPort, seconds: float | None, most_percent: float, show: bool
) -> LinkCounts:
    """Until the time is over, or Ctrl-C. On a terminal the table is redrawn in place."""
    counts, shown_at = LinkCounts(WINDOW), -math.inf
    end = time.monotonic() + (seconds or math.inf)
    console = Console(quiet=not show)
    with contextlib.suppress(KeyboardInterrupt), Live(console=console, auto_refresh=False) as live:
        while (now := time.monotonic()) < end:
            for device_id in DEVICES:
                counts.ask(wire, device_id)
            if console.is_terminal and now - shown_at >= _SHOWN_EVERY_S:
                live.update(Text("\n".join(_table(counts, most_percent))), refresh=True)
                shown_at = now
            time.sleep(_PAUSE_S)
    if not console.is_terminal:
        console.print(Text("\n".join(_table(counts, most_percent))), soft_wrap=True)
    return counts


def _table(counts: LinkCounts, most_percent: float) -> Iterator[str]:
    recent = counts.recent_percent()
    yield f"{'device':<27}{'now':>5}  lost"
    for chain in CHAINS:
        for each in chain:
            name, total = robot.device_name(each), f"{counts.lost[each]}/{counts.asked[each]}"
            yield f"{name:<27}{recent[each]:4.0f}%  {total}"
    yield from (f"now: {link.part}" for link in bad_links(recent, most_percent))
