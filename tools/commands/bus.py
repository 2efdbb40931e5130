"""`python -m tools bus`: an emulated servo bus to try the agent and `duckboard servo` on."""

import contextlib
import os
import random
import shlex
import signal
import sys
import threading
from pathlib import Path

import click
import tomlkit
from msgspec.structs import replace

from duckboard import robot
from duckboard.cli.output import echo

_IDLE_S = 0.02


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False, resolve_path=True))
@click.option(
    "--body",
    "spec",
    default="fake",
    show_default=True,
    help="What is behind the registers: fake, twin or sim:HOST:PORT.",
)
@click.option("--board", type=click.Choice(robot.BOARDS), default="zero3", show_default=True)
@click.option("--fault", "faults", multiple=True, help="Start with this fault, e.g. 'unplug 23'.")
@click.option("--wire-time", is_flag=True, help="Answer no sooner than the baud rate allows.")
@click.option("--vary", "seed", type=int, help="Vary the twin as training does, by this seed.")
def command(
    folder: Path, spec: str, board: str, faults: tuple[str, ...], wire_time: bool, seed: int | None
) -> None:
    """Serve 15 emulated servos and the IMU at FOLDER/bus, until interrupted.

    It writes FOLDER/bus.toml, a config for that port. Type a fault to inject it.
    """
    from duckboard.bodies.choose import make_body
    from duckboard.bodies.twin.figures import NOMINAL, Figures
    from tools.emulated_bus.bus import EmulatedBus
    from tools.emulated_bus.console import FAULTS, inject
    from tools.emulated_bus.physics import TwinMechanics

    link = folder / "bus"
    try:
        body = None if spec == "twin" else make_body(spec)
    except ValueError:
        raise click.BadParameter(
            "expected fake, twin or sim:HOST:PORT", param_hint="--body"
        ) from None
    if link.exists():
        raise click.UsageError(f"{str(link)!r} exists: is another bus running there?")
    if body and seed is not None:
        raise click.UsageError("--vary needs --body twin")
    folder.mkdir(parents=True, exist_ok=True)
    if body:
        bus = EmulatedBus(link, body, board, wire_time=wire_time)
    else:
        # The battery is the bus's own.
        drawn = replace(Figures.draw(random.Random(seed)), volts=NOMINAL.volts)
        twin = TwinMechanics(NOMINAL if seed is None else drawn)
        bus = EmulatedBus(link, board=board, mechanics=twin, wire_time=wire_time, idle_s=_IDLE_S)

    def take_typed_faults() -> None:
        # Its own file object: Python's exit waits on the lock of a `sys.stdin` that is being read.
        for line in open(os.dup(0), errors="replace"):  # noqa: SIM115
            try:
                inject(bus, line)
                echo("ok")
            except ValueError as error:
                echo(f"error: {error}", err=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with bus, contextlib.suppress(KeyboardInterrupt):
        for fault in faults:
            try:
                inject(bus, fault)
            except ValueError as error:
                raise click.BadParameter(f"{fault!r}: {error}", param_hint="--fault") from None
        config = _write_config(link, board)
        echo(f"Serving {link}. Give `--config {shlex.quote(str(config))}` to the agent or `servo`.")
        click.echo(f"Type a fault, or Ctrl-C to end:\n{FAULTS}")
        sys.stdout.flush()
        threading.Thread(target=take_typed_faults, daemon=True).start()
        raise bus.wait_for_failure()


def _write_config(link: Path, board: str) -> Path:
    """Keeps what an agent, or a person, has added to it."""
    from duckboard.config.layers import parse_layer, read_layer

    path = link.with_suffix(".toml")
    content = read_layer(path) or b""
    parse_layer(content, path)
    config = tomlkit.parse(content.decode("utf-8-sig"))
    config.setdefault("bus", {})["port"] = str(link)
    config.setdefault("board", {})["version"] = board
    # An emulated battery that runs empty must not power off the workstation.
    config.setdefault("safety", {})["battery_empty_shutdown"] = False
    path.write_text(tomlkit.dumps(config))
    return path
