import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click
import msgspec

from duckboard import robot
from duckboard.cli.options import json_option
from duckboard.cli.output import echo_json
from duckboard.cli.servos.port import Joint, bench_options, note_in_vetbook, require_writable
from duckboard.servos.findings import Places, none_failed

if TYPE_CHECKING:
    from duckboard.bodies.bus.calibration import Calibration
    from duckboard.config.settings import Settings

_NOT_STORED = "Nothing was stored."


@click.command()
@click.argument("joint", type=Joint(), required=False)
@bench_options
@click.option("--yes", "-y", is_flag=True, help="Ask only for the pose, not whether to go on.")
@json_option
def command(
    joint: int | None, places: Places, settings: "Settings", yes: bool, as_json: bool
) -> None:
    """Measure each joint's offset and the IMU's tilt, or only JOINT's, for the agent to apply.

    Stop the daemon, or give --host, which does that and keeps a copy of the result here. The
    joints go limp, and you hold them in a known pose.
    """
    from duckboard.bodies.bus.calibration import Calibration, read_calibration, write_calibration
    from duckboard.bodies.bus.survey import open_port
    from duckboard.cli.servos.technician import finding_lines, keyboard
    from duckboard.servos.bench import Bench
    from duckboard.servos.calibrate import measure, measure_one
    from duckboard.state_file import DamagedState

    name, path = robot.joint_name(joint) if joint else None, None
    try:
        stored = read_calibration(places.state_dir) or Calibration()
    except DamagedState:
        if joint:  # the other joints' offsets are lost, and zeros would hide that
            raise
    require_writable(places.state_dir)
    with keyboard(on_stderr=as_json) as person, open_port(settings.bus.port) as wire:
        bench = Bench(wire, settings, person)
        measured = measure_one(bench, joint, stored, not yes) if joint else measure(bench, not yes)
        findings = list(map(places.complete_finding, measured.findings))
        for line in (*_table(measured.calibration, name), *finding_lines(findings)):
            person.tell(line)
        if ok := none_failed(findings):
            if not yes:
                bench.require_consent("Store these?")
            path = write_calibration(places.state_dir, measured.calibration)
            note_in_vetbook(
                places, settings, "calibration", f"{name or 'the robot'} was calibrated"
            )
        person.tell(f"Stored in {path}. The agent's next start applies it." if ok else _NOT_STORED)
    if as_json:
        figures = msgspec.to_builtins(measured.calibration)
        echo_json({"ok": ok, "findings": msgspec.to_builtins(findings), **figures, "path": path})
    sys.exit(not ok)


def _table(calibration: "Calibration", only: str | None) -> Iterator[str]:
    for joint, offset in calibration.offsets_rad.items():
        if only in (joint, None):
            yield f"{joint:<16}{offset:+7.3f} rad {math.degrees(offset):+6.1f} deg"
    if not only:
        tilt = calibration.imu_tilt_deg
        yield f"{'IMU':<16}roll {tilt.roll:+.1f} deg, pitch {tilt.pitch:+.1f} deg"
