"""The `duckboard` command."""

import click

from duckboard import __version__
from duckboard.cli.group import LazyGroup
from duckboard.interpreter import bundle_root

_COMMANDS = {
    "agent": "duckboard.cli.agent:command",
    "check": "duckboard.cli.check:check_command",
    "rehearse": "duckboard.cli.check:rehearse_command",
    "doctor": "duckboard.cli.doctor:doctor_command",
    "report": "duckboard.cli.doctor:report_command",
    "vetbook": "duckboard.cli.doctor:vetbook_command",
    "bench": "duckboard.cli.doctor:bench_command",
    "demo": "duckboard.cli.driving.demo:command",
    "drive": "duckboard.cli.driving.drive:command",
    "enable": "duckboard.cli.motion:enable_command",
    "disable": "duckboard.cli.motion:disable_command",
    "do": "duckboard.cli.motion:do_command",
    "rest": "duckboard.cli.motion:rest_command",
    "relax": "duckboard.cli.motion:relax_command",
    "load": "duckboard.cli.policies:load_command",
    "reset": "duckboard.cli.policies:reset_command",
    "undo": "duckboard.cli.policies:undo_command",
    "reload": "duckboard.cli.policies:reload_command",
    "history": "duckboard.cli.policies:history_command",
    "skill": "duckboard.cli.policies:skill_command",
    "record": "duckboard.cli.recordings:record_command",
    "export": "duckboard.cli.recordings:export_command",
    "release": "duckboard.cli.releases:release_command",
    "service": "duckboard.cli.releases:service_command",
    "calibrate": "duckboard.cli.servos.calibrate:command",
    "selftest": "duckboard.cli.servos.selftest:command",
    "servo": "duckboard.cli.servos.servo:command",
    "status": "duckboard.cli.status:status_command",
    "monitor": "duckboard.cli.status:monitor_command",
    "trial": "duckboard.cli.trial.command:command",
}
# A bundle leaves these out.
if not bundle_root():
    _COMMANDS["bake"] = "duckboard.cli.bake:command"
    _COMMANDS["playbooks"] = "duckboard.cli.playbooks:command"


@click.group(cls=LazyGroup, places=_COMMANDS)
@click.version_option(__version__, message="duckboard %(version)s")
def main() -> None:
    """Run ONNX walking policies on a Microduck, and learn why when it cannot walk.

    Exit codes: 0 fine, 1 a fault in a file, config or robot, 2 usage, 3 a fault in the
    installation.
    """
