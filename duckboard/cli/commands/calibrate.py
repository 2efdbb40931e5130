import math
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from duckboard.cli.options import json_option
from duckboard.cli.output import echo_json
from duckboard.cli.servo_port import bus_settings, port_options, state_dir_option

if TYPE_CHECKING:
    from duckboard.bodies.bus.calibration import Calibration

_NOT_STORED = "Nothing was stored."


@click.command()
@port_options
@state_dir_option
@click.option("--yes", "-y", is_flag=True, help="Ask only for the pose, not whether to go on.")
@json_option
def command(
    config_file: Path | None, port: str | None, state_dir: Path, yes: bool, as_json: bool
) -> None:
    """Measure each joint's offset and the IMU's tilt, for the agent to apply.

    Stop the daemon. The joints go limp, and you hold them in a known pose.
    """
    from duckboard.bodies.bus.calibration import write_calibration
    from duckboard.bodies.bus.survey import open_port
    from duckboard.cli.technician import finding_lines, keyboard
    from duckboard.servos.bench import Bench
    from duckboard.servos.calibrate import measure
    from duckboard.servos.results import none_failed

    settings, path = bus_settings(config_file, port), None
    with keyboard(on_stderr=as_json) as person, open_port(settings.bus.port) as wire:
        bench = Bench(wire, settings, person)
        measured = measure(bench, ask_first=not yes)
        for line in (*_table(measured.calibration), *finding_lines(measured.findings)):
            person.tell(line)
        if ok := none_failed(measured.findings):
            if not yes:
                bench.require_consent("Store these?")
            path = write_calibration(state_dir, measured.calibration)
        person.tell(f"Stored in {path}. The agent's next start applies it." if ok else _NOT_STORED)
    if as_json:
        findings = [each.to_json() for each in measured.findings]
        echo_json({"ok": ok, "findings": findings, **asdict(measured.calibration), "path": path})
    sys.exit(not ok)


def _table(calibration: "Calibration") -> Iterator[str]:
    for joint, offset in calibration.offsets_rad.items():
        yield f"{joint:<16}{offset:+7.3f} rad {math.degrees(offset):+6.1f} deg"
    tilt = calibration.imu_tilt_deg
    yield f"{'IMU':<16}roll {tilt.roll:+.1f} deg, pitch {tilt.pitch:+.1f} deg"
