import sys
from typing import TYPE_CHECKING

import click
import msgspec

from duckboard.cli.options import json_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.servos.port import bench_options, note_in_vetbook
from duckboard.servos.findings import Places

if TYPE_CHECKING:
    from duckboard.config.settings import Settings


@click.command()
@bench_options
@click.option(
    "--yes",
    "-y",
    is_flag=True,
    help="Do not ask, and leave out the steps by hand. What those found before still stands.",
)
@json_option
def command(places: Places, settings: "Settings", yes: bool, as_json: bool) -> None:
    """Find a broken part: move each joint a little, and test cables, ids, IMU and battery.

    Stop the daemon, or give --host, which does that. Hang the robot with its feet off the ground.
    It takes about two minutes, changes no stored setting, and leaves torque off. A fault that makes
    walking unsafe keeps the robot from being enabled until a later test passes.
    """
    from duckboard.bodies.bus.survey import open_port
    from duckboard.cli.servos.technician import finding_lines, keyboard
    from duckboard.servos.bench import Bench
    from duckboard.servos.selftest import run_selftest

    with keyboard(on_stderr=as_json) as person, open_port(settings.bus.port) as wire:
        test = run_selftest(Bench(wire, settings, person), places.state_dir, guided=not yes)
        faults = "; ".join(each.message for each in test.findings if each.failed)
        text = "the self-test passed" if test.ok else f"the self-test failed: {faults}"
        note_in_vetbook(places, settings, "selftest", text)
        findings = tuple(map(places.complete_finding, test.findings))
        if as_json:
            echo_json(msgspec.to_builtins(msgspec.structs.replace(test, findings=findings)))
        else:
            for line in finding_lines(findings):
                echo(line)
            if (battery := test.battery) and battery.ohms is not None:
                echo(f"Battery: {battery.volts} V, and {battery.ohms} V less for each ampere.")
            left_out = "" if test.guided else " Ids, horns and the IMU's mount need a person."
            echo(f"{'PASS' if test.ok else 'FAIL'}: {len(test.joints)} joints tried.{left_out}")
    sys.exit(not test.ok)
