"""The commands that show a running robot."""

import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import click
from msgspec import structs

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.cli.output import JSON_VERSION, echo, echo_json, echo_warning
from duckboard.cli.views.robot import echo_status
from duckboard.errors import Fault

if TYPE_CHECKING:
    from duckboard.client.snapshot import Snapshot
    from duckboard.client.watch import Watch

_SCREEN_INTERVAL_S, _LINE_INTERVAL_S = 0.25, 1.0


@click.command()
@robot_option
@json_option
@click.pass_context
def status_command(ctx: click.Context, connect: Connect, as_json: bool) -> None:
    """Show the robot's health and what each slot runs. Exits 0 only when healthy."""
    from duckboard.release.take_over_state import notice_for

    with connect() as robot:
        snapshot, notice = robot.snapshot(), notice_for(robot)
    if as_json:
        take_over = {"take_over": structs.asdict(notice)} if notice else {}
        echo_json({"ok": snapshot.health.healthy, **snapshot.to_json(), **take_over})
    else:
        echo_status(snapshot)
        if notice:
            host = robot.host or "USER@HOST"
            echo_warning(f"{notice}. To restore it: duckboard service take-over --host {host}")
    ctx.exit(0 if snapshot.health.healthy else 1)


@click.command()
@robot_option
@click.option("--count", type=click.IntRange(1, 10**9), help="End after this many updates.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document a line.")
def monitor_command(connect: Connect, count: int | None, as_json: bool) -> None:
    """Watch the slots, rate, joints, tilt, battery and heat, until Ctrl-C.

    A terminal gets a live screen, and a pipe one plain line a second.
    """
    from duckboard.client.watch import Watch

    on_screen = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not as_json
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(Watch(connect)) as watch:
        watch.start()
        if on_screen:
            _show_screen(islice(_glances(watch, _SCREEN_INTERVAL_S), count), watch)
        else:
            show = _print_json if as_json else _print_lines
            show(islice(_glances(watch, _LINE_INTERVAL_S), count))


def _glances(watch: "Watch", interval_s: float) -> Iterator["Snapshot | Fault"]:
    while True:
        try:
            yield watch.glance()
        except Fault as fault:
            yield fault
        time.sleep(interval_s)


def _show_screen(glances: Iterable["Snapshot | Fault"], watch: "Watch") -> None:
    from rich.live import Live

    from duckboard.cli.views.monitor_screen import screen

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the cursor comes back
    with Live(auto_refresh=False, vertical_overflow="crop") as live:
        for glance in glances:
            live.update(screen(glance, live.console.width, list(watch.recent)), refresh=True)


def _print_lines(glances: Iterable["Snapshot | Fault"]) -> None:
    from duckboard.doctor.monitor import slots_line, status_line

    slots = None
    for glance in glances:
        if not isinstance(glance, Fault) and slots_line(glance) != slots:
            echo(slots := slots_line(glance))
        line = glance if isinstance(glance, Fault) else status_line(glance)
        echo(f"{time.strftime('%H:%M:%S')} {line}")


def _print_json(glances: Iterable["Snapshot | Fault"]) -> None:
    for glance in glances:
        if not isinstance(glance, Fault):
            document = {"ok": glance.health.healthy, **glance.to_json()}
        else:
            document = {"ok": False, "error": glance.to_json()}
        click.echo(json.dumps({"schema_version": JSON_VERSION, **document}))
