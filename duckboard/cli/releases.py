"""The commands that install releases, and choose which daemon runs the robot."""

import contextlib
import functools
import importlib.util
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import structs

from duckboard import paths
from duckboard.cli import asking, remote, signing
from duckboard.cli.options import PATH, host_option, json_option, root_option, socket_option
from duckboard.cli.output import echo, echo_json, echo_warning
from duckboard.cli.servos.remote import lend_port_command
from duckboard.errors import Fault
from duckboard.paths import Root
from duckboard.release.contents import Kind
from duckboard.release.errors import NotInstalled, RolledBack
from duckboard.release.history import read_history
from duckboard.release.keys import keys_to_trust, require_trusted, trusted_keys
from duckboard.release.machine import Machine, Timeouts
from duckboard.release.systemd import Systemd
from duckboard.release.take_over_state import take_over_notice
from duckboard.release.units import AGENT, ROBOTD
from duckboard.release.version_store import VersionStore

if TYPE_CHECKING:
    from duckboard.release.update import Outcome

_DEFAULT = Timeouts()
_Command = Callable[..., None]
downgrade_option = click.option(
    "--allow-downgrade", is_flag=True, help="Accept a version older than the one in use."
)
_trust_option = click.option(
    "--trust",
    type=PATH,
    multiple=True,
    help="A public key that may sign updates. Default, at a first install: your own.",
)


class _Seconds(click.IntRange):
    name = "seconds"


def _seconds_option(name: str, default: float, meaning: str) -> Callable[[_Command], _Command]:
    return click.option(
        name, type=_Seconds(0, 3600), default=int(default), show_default=True, help=meaning
    )


def _with_machine(function: _Command) -> _Command:
    """Give a command its `machine`, and `as_json`."""

    @_seconds_option("--wait", _DEFAULT.safe_s, "How long to wait for a moving robot to stop.")
    @_seconds_option("--start-timeout", _DEFAULT.start_s, "How long the agent may take to be up.")
    @_seconds_option("--watch", _DEFAULT.watch_s, "How long an update must then stay healthy.")
    @click.option(
        "--yes",
        "-y",
        is_flag=True,
        envvar=asking.YES,
        help="Do not ask, even if the robot cannot sit and may topple.",
    )
    @root_option
    @socket_option
    @json_option
    @functools.wraps(function)
    def command(
        root: Root,
        socket_path: Path,
        wait: int,
        start_timeout: int,
        watch: int,
        yes: bool,
        **options: Any,
    ) -> None:
        if not importlib.util.find_spec("fcntl"):
            raise click.UsageError("Windows cannot change a robot's card: give --host")
        # An update must reach its verdict even if the SSH connection drops.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.umask(0o022)
        systemd = Systemd() if root.folder is None and Systemd.is_running() else None
        timeouts = Timeouts(safe_s=wait, start_s=start_timeout, watch_s=watch)
        consent = asking.consent(yes)
        function(Machine(root, systemd, socket_path, timeouts, remote.progress, consent), **options)

    return command


def _or_on_host(function: _Command) -> _Command:
    """With --host, the robot's own release runs the command."""

    @host_option
    @functools.wraps(function)
    def command(host: str | None, **options: Any) -> None:
        if not (host := remote.chosen_host(host)):
            return function(**options)
        from duckboard.cli import remote_releases

        if "archive" not in options:
            reads_only = "yes" not in options
            sys.exit(
                remote_releases.run(host, yes=options.get("yes", False), as_root=not reads_only)
            )
        with _refusals_as_json(options["as_json"], dict):
            wanted = (options[name] for name in ("archive", "trust", "yes", "as_json"))
            sys.exit(remote_releases.install(host, *wanted))

    return command


@click.group()
def release_command() -> None:
    """Sign releases and policy sets, install them, and roll them back."""


for _each in signing.keygen, signing.sign, signing.pack:
    release_command.add_command(_each)


@release_command.command()
@click.argument("archive", type=PATH)
@_trust_option
@downgrade_option
@_or_on_host
@_with_machine
def install(
    machine: Machine, archive: Path, trust: tuple[Path, ...], allow_downgrade: bool, as_json: bool
) -> None:
    """Install a bundle or a policy set, signed in ARCHIVE.minisig.

    If the robot does worse for it, what ran before is put back, and the exit code is 1. With --host
    or --root it also does the first install, which gives the robot your key to trust.
    """
    from duckboard.release import installer, update

    def act() -> "Outcome":
        if machine.root.folder and not machine.store(Kind.RELEASE).current:
            return installer.install_first_archive(machine, archive, trust)
        machine.current_release()
        require_trusted(trust, trusted_keys(machine.root)[0])
        return update.install_archive(machine, archive, allow_downgrade=allow_downgrade)

    _carry_out(machine, act, "installed", as_json)


@release_command.command()
@click.option("--policies", is_flag=True, help="The policy set, instead of the release.")
@_or_on_host
@_with_machine
def rollback(machine: Machine, policies: bool, as_json: bool) -> None:
    """Go back to the previous release. It never goes forward: for that, install again."""
    from duckboard.release import update

    kind = Kind.POLICIES if policies else Kind.RELEASE
    _carry_out(machine, lambda: update.roll_back(machine, kind), "restored", as_json)


@release_command.command()
@_or_on_host
@_with_machine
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
@_or_on_host
@root_option
@json_option
def list_(root: Root, as_json: bool) -> None:
    """Show the releases, the policy sets, the trusted keys and the history."""
    stores = {kind: VersionStore.of(kind, root) for kind in Kind}
    keys, faults = trusted_keys(root)
    entries, notice = read_history(root), take_over_notice(root)
    if as_json:
        echo_json(
            {
                "ok": True,
                **{kind.value: _state(store) for kind, store in stores.items()},
                "keys": [{"id": key.id, "file": key.file.name} for key in keys],
                "warnings": [str(fault) for fault in faults],
                "take_over": notice and structs.asdict(notice),
                "history": [structs.asdict(entry) for entry in entries],
            }
        )
        return
    for kind, store in stores.items():
        watched = f", being watched in place of {store.fallback}" if store.fallback else ""
        previous = f" (previous: {store.previous})" if store.previous else ""
        echo(f"{kind:<9} {store.current or 'none installed'}{watched}{previous}")
    echo(f"keys      {', '.join(f'{key.id} ({key.file.name})' for key in keys) or 'none trusted'}")
    for warning in filter(None, [*faults, notice]):
        echo_warning(warning)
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


@contextlib.contextmanager
def _refusals_as_json(as_json: bool, in_use: Callable[[], dict[str, object]]) -> Iterator[None]:
    from duckboard.client.errors import HostUnreachable

    try:
        yield
    except Fault as fault:
        # After a cut link the outcome is not known here.
        if not as_json or isinstance(fault, HostUnreachable):
            raise
        ending = "rolled_back" if isinstance(fault, RolledBack) else "refused"
        failure = {"ok": False, "changed": False, "outcome": ending, "error": fault.to_json()}
        echo_json(failure | in_use())
        raise click.exceptions.Exit(fault.exit_code) from None


def _carry_out(machine: Machine, action: Callable[[], "Outcome"], verb: str, as_json: bool) -> None:
    with _refusals_as_json(as_json, lambda: _in_use(machine)):
        outcome = action()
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


service_command.add_command(lend_port_command)


@service_command.command("install")
@click.argument("bundle", type=PATH)
@click.option("--take-over", is_flag=True, help="Also run the agent in robotd's place.")
@_trust_option
@downgrade_option
@_with_machine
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

    keys = keys_to_trust(trust) if trust or not trusted_keys(machine.root)[0] else []
    for key in () if trust else keys:
        machine.say(f"the robot will trust key {key.id}, from {key.file}")
    outcome = installer.install(
        machine, bundle, keys=keys, take_over=take_over, allow_downgrade=allow_downgrade
    )
    _report(machine, outcome.changed, as_json)


@service_command.command("take-over")
@_or_on_host
@_with_machine
def take_over(machine: Machine, as_json: bool) -> None:
    """Run the agent in robotd's place, now and at every boot. It first lists what is lost."""
    from duckboard.release import service
    from duckboard.release.activation import exclusively

    machine.current_release()
    with exclusively(machine):
        changed = service.take_over(machine)
    _report(machine, changed, as_json)


@service_command.command("hand-back")
@_or_on_host
@_with_machine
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
@_or_on_host
@_with_machine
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
    there = asking.host_words()
    if daemon != "duckboard":
        take_over = f"duckboard service take-over{there}"
        echo(f"{daemon or 'No daemon'} runs the robot. For the agent: {take_over}")
        return
    echo(f"Its agent runs the robot; see `duckboard status{there}`.")
    if units.has_robotd:
        echo(f"To return to robotd: duckboard service hand-back{there}")
    if not units.lasting:
        echo("The root is read-only, so the units are under /run and last until the next boot.")
        program = "duckboard" if there else f"sudo {installer.COMMAND}"
        echo(f"After each boot, run: {program} service take-over{there}")
        echo(f"To make it last, enable {paths.CURRENT_RELEASE}/deploy/*.service in the OS image.")
