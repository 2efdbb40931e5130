from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import structs

from duckboard.cli.options import PATH, json_option, root_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.releasing import downgrade_option, with_machine
from duckboard.errors import Fault
from duckboard.paths import Root
from duckboard.release.contents import Kind
from duckboard.release.errors import RolledBack
from duckboard.release.history import read_history
from duckboard.release.keys import trusted_keys
from duckboard.release.machine import Machine
from duckboard.release.units import AGENT
from duckboard.release.version_store import VersionStore

if TYPE_CHECKING:
    from duckboard.release.update import Outcome


@click.group()
def command() -> None:
    """Install signed releases and policy sets, and roll them back."""


@command.command()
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


@command.command()
@click.option("--policies", is_flag=True, help="The policy set, instead of the release.")
@with_machine
def rollback(machine: Machine, policies: bool, as_json: bool) -> None:
    """Go back to the previous release. It never goes forward: for that, install again."""
    from duckboard.release import update

    kind = Kind.POLICIES if policies else Kind.RELEASE
    _carry_out(machine, lambda: update.roll_back(machine, kind), "restored", as_json)


@command.command()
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


@command.command("list")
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
