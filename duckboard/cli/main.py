"""The `duckboard` command."""

import click

from duckboard import __version__
from duckboard.cli.group import LazyGroup
from duckboard.interpreter import bundle_root

_AUTHOR = {
    "check": "duckboard.cli.check:check_command",
    "trial": "duckboard.cli.trial.command:command",
    "rehearse": "duckboard.cli.check:rehearse_command",
    "load": "duckboard.cli.policies:load_command",
    "history": "duckboard.cli.policies:history_command",
    "undo": "duckboard.cli.policies:undo_command",
    "reset": "duckboard.cli.policies:reset_command",
    "reload": "duckboard.cli.policies:reload_command",
    "skill": "duckboard.cli.policies:skill_command",
    "record": "duckboard.cli.recordings:record_command",
    "export": "duckboard.cli.recordings:export_command",
}
_OWNER = {
    "status": "duckboard.cli.status:status_command",
    "drive": "duckboard.cli.driving.drive:command",
    "enable": "duckboard.cli.motion:enable_command",
    "disable": "duckboard.cli.motion:disable_command",
    "do": "duckboard.cli.motion:do_command",
    "rest": "duckboard.cli.motion:rest_command",
    "relax": "duckboard.cli.motion:relax_command",
    "release": "duckboard.cli.releases:release_command",
    "service": "duckboard.cli.releases:service_command",
    "agent": "duckboard.cli.agent:command",
}
# A bundle leaves these out.
if not bundle_root():
    _OWNER["bake"] = "duckboard.cli.bake:command"
    _OWNER["playbooks"] = "duckboard.cli.playbooks:command"
_TECHNICIAN = {
    "doctor": "duckboard.cli.doctor:doctor_command",
    "fit": "duckboard.cli.fit.command:command",
    "selftest": "duckboard.cli.servos.selftest:command",
    "calibrate": "duckboard.cli.servos.calibrate:command",
    "servo": "duckboard.cli.servos.servo:command",
    "monitor": "duckboard.cli.status:monitor_command",
    "bench": "duckboard.cli.doctor:bench_command",
    "report": "duckboard.cli.doctor:report_command",
    "vetbook": "duckboard.cli.doctor:vetbook_command",
}
_SECTIONS = {
    "Start here": {"demo": "duckboard.cli.driving.demo:command"},
    "For a policy's author": _AUTHOR,
    "For a robot's owner": _OWNER,
    "For a technician": _TECHNICIAN,
}


@click.group(cls=LazyGroup, sections=_SECTIONS)
@click.version_option(__version__, message="duckboard %(version)s")
def main() -> None:
    """Run ONNX walking policies on a Microduck, and learn why when it cannot walk.

    Exit codes: 0 fine, 1 a fault in a file, config or robot, 2 usage, 3 a fault in the
    installation.
    """
