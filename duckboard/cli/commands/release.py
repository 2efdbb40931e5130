from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click

from duckboard.cli.options import PATH, json_option, root_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.releasing import downgrade_option, with_site
from duckboard.errors import Fault
from duckboard.paths import Root
from duckboard.release import trial, update
from duckboard.release.contents import Kind
from duckboard.release.errors import FailedTrial
from duckboard.release.history import read_history
from duckboard.release.keys import trusted_keys
from duckboard.release.shelf import Shelf
from duckboard.release.site import Site
from duckboard.release.units import AGENT


@click.group()
def command() -> None:
    """Install signed releases and policy sets, and roll them back."""


@command.command()
@click.argument("archive", type=PATH)
@downgrade_option
@with_site
def install(site: Site, archive: Path, allow_downgrade: bool, as_json: bool) -> None:
    """Install a bundle or a policy set, signed in ARCHIVE.minisig.

    If the robot does worse for it, what ran before is put back, and the exit code is 1.
    """
    _carry_out(
        site,
        lambda: update.install_archive(site, archive, allow_downgrade=allow_downgrade),
        "installed",
        as_json,
    )


@command.command()
@click.option("--policies", is_flag=True, help="The policy set, instead of the release.")
@with_site
def rollback(site: Site, policies: bool, as_json: bool) -> None:
    """Go back to the previous release. It never goes forward: for that, install again."""
    kind = Kind.POLICIES if policies else Kind.RELEASE
    _carry_out(site, lambda: update.roll_back(site, kind), "restored", as_json)


@command.command()
@with_site
def settle(site: Site, as_json: bool) -> None:
    """Undo an update that was cut off before its verdict. Each boot does this."""
    site.current_release()
    undone = trial.settle(site)
    if as_json:
        echo_json({"ok": True, "changed": bool(undone), "undone": undone})
    elif not undone:
        echo("No update is waiting for a verdict.")


@command.command("list")
@root_option
@json_option
def list_(root: Root, as_json: bool) -> None:
    """Show the releases, the policy sets, the trusted keys and the history."""
    shelves = {kind: Shelf.of(kind, root) for kind in Kind}
    keys, faults = trusted_keys(root)
    entries = read_history(root)
    if as_json:
        echo_json(
            {
                "ok": True,
                **{kind.value: _state(shelf) for kind, shelf in shelves.items()},
                "keys": [{"id": key.id, "file": key.file.name} for key in keys],
                "warnings": [str(fault) for fault in faults],
                "history": [asdict(entry) for entry in entries],
            }
        )
        return
    for kind, shelf in shelves.items():
        on_trial = f", on trial in place of {shelf.fallback}" if shelf.fallback else ""
        previous = f" (previous: {shelf.previous})" if shelf.previous else ""
        echo(f"{kind:<9} {shelf.current or 'none installed'}{on_trial}{previous}")
    echo(f"keys      {', '.join(f'{key.id} ({key.file.name})' for key in keys) or 'none trusted'}")
    for fault in faults:
        echo(f"warning: {fault}")
    if entries:
        echo()
    for entry in entries:
        event = entry.event.replace("_", " ")
        echo(f"{entry.number:>3}  {entry.kind:<8}  {entry.name:<9}  {event:<11}  {entry.reason}")


def _state(shelf: Shelf) -> dict[str, object]:
    return {
        "current": shelf.version(shelf.current),
        "previous": shelf.version(shelf.previous),
        "on_trial": shelf.fallback is not None,
    }


def _carry_out(site: Site, action: Callable[[], update.Outcome], verb: str, as_json: bool) -> None:
    try:
        outcome = action()
    except Fault as fault:
        if not as_json:
            raise
        ending = "rolled_back" if isinstance(fault, FailedTrial) else "refused"
        failure = {"ok": False, "changed": False, "outcome": ending, "error": fault.to_json()}
        echo_json(failure | _in_use(site))
        raise click.exceptions.Exit(fault.exit_code) from None
    ending = verb if outcome.changed else "unchanged"
    if as_json:
        echo_json({"ok": True, "outcome": ending, **asdict(outcome), **_in_use(site)})
        return
    echo(f"{outcome.kind.noun} {outcome.version}: {ending}")
    if outcome.kind is Kind.POLICIES and not site.units.is_enabled(AGENT):
        echo("Only duckboard's agent uses this set, and it does not run this robot.")


def _in_use(site: Site) -> dict[str, object]:
    return {kind.value: _state(site.shelf(kind)) for kind in Kind}
