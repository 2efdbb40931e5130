import sys
from pathlib import Path

import click

from duckboard.cli.options import json_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.servo_port import bus_settings, port_options, state_dir_option


@click.command()
@port_options
@state_dir_option
@click.option("--yes", "-y", is_flag=True, help="Do not ask, and leave out the steps by hand.")
@json_option
def command(
    config_file: Path | None, port: str | None, state_dir: Path, yes: bool, as_json: bool
) -> None:
    """Find a broken part: move each joint a little, and test cables, ids, IMU and battery.

    Stop the daemon, and hang the robot with its feet off the ground. It takes about two minutes,
    changes no stored setting, and leaves torque off.
    """
    from duckboard.bodies.bus.survey import open_port
    from duckboard.cli.technician import finding_lines, keyboard
    from duckboard.servos.bench import Bench
    from duckboard.servos.run import run_selftest

    settings = bus_settings(config_file, port)
    with keyboard(on_stderr=as_json) as person, open_port(settings.bus.port) as wire:
        test = run_selftest(Bench(wire, settings, person), state_dir, guided=not yes)
        if as_json:
            echo_json(test.to_json())
        else:
            for line in finding_lines(test.findings):
                echo(line)
            if (battery := test.battery) and battery.ohms is not None:
                echo(f"Battery: {battery.volts} V, and {battery.ohms} V less for each ampere.")
            left_out = "" if test.guided else " Ids, horns and the IMU's mount need a person."
            echo(f"{'PASS' if test.ok else 'FAIL'}: {len(test.joints)} joints tried.{left_out}")
    sys.exit(not test.ok)
