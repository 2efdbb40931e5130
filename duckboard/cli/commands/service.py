from pathlib import Path

import click

from duckboard import paths
from duckboard.cli.options import PATH
from duckboard.cli.output import echo, echo_json
from duckboard.cli.releasing import downgrade_option, with_machine
from duckboard.release.contents import Kind
from duckboard.release.errors import NotInstalled
from duckboard.release.machine import Machine
from duckboard.release.units import AGENT, ROBOTD


@click.group()
def command() -> None:
    """Choose which daemon runs the robot, or uninstall."""


@command.command()
@click.argument("bundle", type=PATH)
@click.option("--take-over", is_flag=True, help="Also run the agent in robotd's place.")
@click.option("--trust", type=PATH, multiple=True, help="A public key that may sign updates.")
@downgrade_option
@with_machine
def install(
    machine: Machine,
    bundle: Path,
    take_over: bool,
    trust: tuple[Path, ...],
    allow_downgrade: bool,
    as_json: bool,
) -> None:
    """Install the unpacked BUNDLE. Its install.sh runs this."""
    from duckboard.release import installer

    outcome = installer.install(
        machine, bundle, key_files=trust, take_over=take_over, allow_downgrade=allow_downgrade
    )
    _report(machine, outcome.changed, as_json)


@command.command("take-over")
@with_machine
def take_over(machine: Machine, as_json: bool) -> None:
    """Run the agent in robotd's place, now and at every boot. It first lists what is lost."""
    from duckboard.release import service
    from duckboard.release.activation import exclusively

    machine.current_release()
    with exclusively(machine):
        changed = service.take_over(machine)
    _report(machine, changed, as_json)


@command.command("hand-back")
@with_machine
def hand_back(machine: Machine, as_json: bool) -> None:
    """Stop the agent, and leave robotd as it was before the take-over."""
    from duckboard.release import service
    from duckboard.release.activation import exclusively

    if not machine.units.has_robotd:
        raise NotInstalled(
            "there is no robotd to hand back to",
            expected=ROBOTD,
            found="no such unit",
            fix="to leave the robot with no daemon, run `duckboard service uninstall`",
        )
    if not machine.units.robotd_is_masked:  # a robot that has lost its release must get robotd back
        machine.current_release()
    with exclusively(machine):
        changed = service.hand_back(machine)
    _report(machine, changed, as_json)


@command.command()
@with_machine
def uninstall(machine: Machine, as_json: bool) -> None:
    """Hand back, and remove the releases. Configs, policies, keys and recordings stay."""
    from duckboard.release import installer

    changed = installer.uninstall(machine)
    if as_json:
        echo_json({"ok": True, "changed": changed})
    elif changed:
        echo(f"duckboard is uninstalled. Policies, keys and recordings stay in {paths.STATE_DIR}.")
    else:
        echo("duckboard is not installed here.")


def _report(machine: Machine, changed: bool, as_json: bool) -> None:
    from duckboard.release import installer

    store, units = machine.store(Kind.RELEASE), machine.units
    version = store.version(store.current)
    daemon = "duckboard" if units.is_enabled(AGENT) else "robotd" if units.has_robotd else None
    if as_json:
        state = {"version": version, "daemon": daemon, "lasting": units.lasting}
        echo_json({"ok": True, "changed": changed, **state})
        return
    if version is None:
        echo("robotd runs the robot, and no release of duckboard is installed.")
        return
    echo(f"duckboard {version} is installed{'' if changed else '; nothing had to change'}.")
    if daemon != "duckboard":
        echo(f"{daemon or 'No daemon'} runs the robot. For the agent: duckboard service take-over")
        return
    echo("Its agent runs the robot; see `duckboard status`.")
    if units.has_robotd:
        echo("To return to robotd: duckboard service hand-back")
    if not units.lasting:
        echo("The root is read-only, so the units are under /run and last until the next boot.")
        echo(f"After each boot, run: sudo {installer.COMMAND} service take-over")
        echo(f"To make it last, enable {paths.CURRENT_RELEASE}/deploy/*.service in the OS image.")
