"""The commands that install releases, and choose which daemon runs the robot."""

import contextlib
import functools
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import structs

from duckboard import paths
from duckboard.cli.options import PATH, json_option, root_option, socket_option
from duckboard.cli.output import echo, echo_json
from duckboard.errors import Fault
from duckboard.paths import Root
from duckboard.release.contents import Kind
from duckboard.release.errors import NotInstalled, RolledBack
from duckboard.release.history import read_history
from duckboard.release.keys import trusted_keys
from duckboard.release.machine import Machine, Timeouts
from duckboard.release.systemd import Systemd
from duckboard.release.units import AGENT, ROBOTD
from duckboard.release.version_store import VersionStore

if TYPE_CHECKING:
    from duckboard.release.update import Outcome

_DEFAULT = Timeouts()
_Command = Callable[..., None]
downgrade_option = click.option(
    "--allow-downgrade", is_flag=True, help="Accept a version older than the one in use."
)


class _Seconds(click.IntRange):
    name = "seconds"


def _seconds_option(name: str, default: float, meaning: str) -> Callable[[_Command], _Command]:
    return click.option(
        name, type=_Seconds(0, 3600), default=int(default), show_default=True, help=meaning
    )


def with_machine(function: _Command) -> _Command:
    """Give a command its `machine`, and `as_json`."""

    @_seconds_option("--wait", _DEFAULT.safe_s, "How long to wait for a moving robot to stop.")
    @_seconds_option("--start-timeout", _DEFAULT.start_s, "How long the agent may take to be up.")
    @_seconds_option("--watch", _DEFAULT.watch_s, "How long an update must then stay healthy.")
    @root_option
    @socket_option
    @json_option
    @functools.wraps(function)
    def command(
        root: Root, socket_path: Path, wait: int, start_timeout: int, watch: int, **options: Any
    ) -> None:
        # An update must reach its verdict even if the SSH connection drops.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.umask(0o022)
        systemd = Systemd() if root.folder is None and Systemd.is_running() else None
        timeouts = Timeouts(safe_s=wait, start_s=start_timeout, watch_s=watch)
        function(Machine(root, systemd, socket_path, timeouts, _progress), **options)

    return command


def _progress(step: str) -> None:
    with contextlib.suppress(OSError):
        echo(f"... {step}", err=True)


@click.group()
def release_command() -> None:
    """Install signed releases and policy sets, and roll them back."""


@release_command.command()
@click.argument("archive", type=PATH)
@downgrade_option
@with_machine
def install(machine: Machine, archive: Path, allow_downgrade: bool, as_json: bool) -> None:
    """Install a bundle or a policy set, signed in ARCHIVE.minisig.

    If the robot does worse for it, what ran before is put back, and the exit code is 1.
    """
    from duckboard.release import update

    _carry_out(
        machine,
        lambda: update.install_archive(machine, archive, allow_downgrade=allow_downgrade),
        "installed",
        as_json,
    )


@release_command.command()
@click.option("--policies", is_flag=True, help="The policy set, instead of the release.")
@with_machine
def rollback(machine: Machine, policies: bool, as_json: bool) -> None:
    """Go back to the previous release. It never goes forward: for that, install again."""
    from duckboard.release import update

    kind = Kind.POLICIES if policies else Kind.RELEASE
    _carry_out(machine, lambda: update.roll_back(machine, kind), "restored", as_json)


@release_command.command()
@with_machine
def settle(machine: Machine, as_json: bool) -> None:
    """Undo an update that was cut off before its verdict. Each boot does this."""
    from duckboard.release import activation

    machine.current_release()
    undone = activation.settle(machine)
    if as_json:
        echo_json({"ok": True, "changed": bool(undone), "undone": undone})
    elif not undone:
        echo("No update is waiting for a verdict.")


@release_command.command("list")
@root_option
@json_option
def list_(root: Root, as_json: bool) -> None:
    """Show the releases, the policy sets, the trusted keys and the history."""
    stores = {kind: VersionStore.of(kind, root) for kind in Kind}
    keys, faults = trusted_keys(root)
    entries = read_history(root)
    if as_json:
        echo_json(
            {
                "ok": True,
                **{kind.value: _state(store) for kind, store in stores.items()},
                "keys": [{"id": key.id, "file": key.file.name} for key in keys],
                "warnings": [str(fault) for fault in faults],
                "history": [structs.asdict(entry) for entry in entries],
            }
        )
        return
    for kind, store in stores.items():
        watched = f", being watched in place of {store.fallback}" if store.fallback else ""
        previous = f" (previous: {store.previous})" if store.previous else ""
        echo(f"{kind:<9} {store.current or 'none installed'}{watched}{previous}")
    echo(f"keys      {', '.join(f'{key.id} ({key.file.name})' for key in keys) or 'none trusted'}")
    for fault in faults:
        echo(f"warning: {fault}")
    if entries:
        echo()
    for entry in entries:
        event = entry.event.replace("_", " ")
        echo(f"{entry.number:>3}  {entry.kind:<8}  {entry.name:<9}  {event:<11}  {entry.reason}")


def _state(store: VersionStore) -> dict[str, object]:
    return {
        "current": store.version(store.current),
        "previous": store.version(store.previous),
        "on_trial": store.fallback is not None,
    }


def _carry_out(machine: Machine, action: Callable[[], "Outcome"], verb: str, as_json: bool) -> None:
    try:
        outcome = action()
    except Fault as fault:
        if not as_json:
            raise
        ending = "rolled_back" if isinstance(fault, RolledBack) else "refused"
        failure = {"ok": False, "changed": False, "outcome": ending, "error": fault.to_json()}
        echo_json(failure | _in_use(machine))
        raise click.exceptions.Exit(fault.exit_code) from None
    ending = verb if outcome.changed else "unchanged"
    if as_json:
        echo_json({"ok": True, "outcome": ending, **structs.asdict(outcome), **_in_use(machine)})
        return
    echo(f"{outcome.kind.noun} {outcome.version}: {ending}")
    if outcome.kind is Kind.POLICIES and not machine.units.is_enabled(AGENT):
        echo("Only duckboard's agent uses this set, and it does not run this robot.")


def _in_use(machine: Machine) -> dict[str, object]:
    return {kind.value: _state(machine.store(kind)) for kind in Kind}


@click.group()
def service_command() -> None:
    """Choose which daemon runs the robot, or uninstall."""


@service_command.command("install")
@click.argument("bundle", type=PATH)
@click.option("--take-over", is_flag=True, help="Also run the agent in robotd's place.")
@click.option("--trust", type=PATH, multiple=True, help="A public key that may sign updates.")
@downgrade_option
@with_machine
def install_bundle(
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


@service_command.command("take-over")
@with_machine
def take_over(machine: Machine, as_json: bool) -> None:
    """Run the agent in robotd's place, now and at every boot. It first lists what is lost."""
    from duckboard.release import service
    from duckboard.release.activation import exclusively

    machine.current_release()
    with exclusively(machine):
        changed = service.take_over(machine)
    _report(machine, changed, as_json)


@service_command.command("hand-back")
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


@service_command.command()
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
