"""`release install` and `release rollback`, for bundles and policy sets alike."""

import platform
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from duckboard import paths
from duckboard.errors import Fault
from duckboard.release import validation
from duckboard.release.contents import Contents, Kind
from duckboard.release.errors import Downgrade, FailedTrial, NotInstalled, WrongArchitecture
from duckboard.release.history import Event, read_history
from duckboard.release.payload import Payload, from_archive
from duckboard.release.shelf import STOCK, Shelf
from duckboard.release.signature import verified_copy
from duckboard.release.site import Site
from duckboard.release.trial import exclusively, try_out

_ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}
_ELF_MACHINES = {b"\xb7\0": "arm64", b"\x3e\0": "amd64"}
_ON_REQUEST = "rolling back on request"


@dataclass(frozen=True)
class Outcome:
    kind: Kind
    version: str
    changed: bool


def install_archive(site: Site, archive: Path, *, allow_downgrade: bool = False) -> Outcome:
    site.current_release()
    with exclusively(site):
        site.say(f"verifying {archive.name}")
        with verified_copy(archive, site.root) as file:
            return install_payload(site, from_archive(file, archive), allow_downgrade)


def install_payload(site: Site, payload: Payload, allow_downgrade: bool) -> Outcome:
    """The caller holds the lock, and vouches for `payload`."""
    contents = payload.contents
    shelf = site.shelf(contents.kind)
    require_architecture(site, payload)
    if shelf.holds(shelf.current, contents):
        return Outcome(contents.kind, contents.version, changed=False)
    if not allow_downgrade:
        _refuse_downgrade(shelf.contents(shelf.current), payload)
    if shelf.previous and shelf.holds(shelf.previous, contents):
        name = shelf.previous
    else:
        site.say(f"unpacking {contents.kind.noun} {contents.version}")
        name = shelf.add(payload)
    _validate_and_try(site, shelf, name, f"installing {payload.source.name}")
    return Outcome(contents.kind, contents.version, changed=True)


def roll_back(site: Site, kind: Kind) -> Outcome:
    """Swap `current` and `previous`, with the same care as an update."""
    site.current_release()
    shelf = site.shelf(kind)
    with exclusively(site):
        if reason := why_no_way_back(site.root, shelf):
            raise _no_way_back(shelf, reason)
        name = str(shelf.previous)
        _validate_and_try(site, shelf, name, _ON_REQUEST)
        return Outcome(kind, shelf.version(name) or name, changed=True)


def why_no_way_back(root: paths.Root, shelf: Shelf) -> str | None:
    name = shelf.previous
    if name is None or name == shelf.current:
        return "none was installed before this one"
    contents, in_use = shelf.contents(name), shelf.contents(shelf.current)
    ours = (shelf.kind, shelf.current, Event.TRIAL)
    trials = [each for each in read_history(root) if (each.kind, each.name, each.event) == ours]
    # A second rollback would bring back the very build that the first removed.
    rolled_back = bool(trials) and trials[-1].reason.startswith(_ON_REQUEST)
    if not shelf.current or rolled_back or (contents and in_use and _is_older(in_use, contents)):
        return f"the other one here, {name}, is newer"
    if contents and (damage := contents.damage(shelf.folders / name)):
        return f"in {name}, {damage}"
    return None


def require_architecture(site: Site, payload: Payload) -> None:
    machine = _ARCHITECTURES.get(platform.machine(), platform.machine())
    if (card := _architecture_of_card(site)) not in (None, machine):
        raise WrongArchitecture(
            f"is a system for {card}, whose programs this {machine} machine cannot run",
            expected=f"a system for {machine}",
            found=str(card),
            fix="run this on the robot itself, or make the card with `python -m tools bake`",
            path=site.root.folder,
        )
    if payload.contents.kind is Kind.RELEASE and payload.contents.arch != machine:
        raise WrongArchitecture(
            f"is built for {payload.contents.arch}, and this machine is {machine}",
            expected=machine,
            found=str(payload.contents.arch),
            fix=f"use the bundle whose name ends in -{machine}.tar.gz",
            path=payload.source,
        )


def _architecture_of_card(site: Site) -> str | None:
    if site.root.folder is None:
        return None
    if (shell := site.root.locate(Path("/bin/sh"))).is_file():
        with shell.open("rb") as file:
            if found := _ELF_MACHINES.get(file.read(20)[18:]):
                return found
    shelf = site.shelf(Kind.RELEASE)
    return release.arch if (release := shelf.contents(shelf.current)) else None


def _validate_and_try(site: Site, shelf: Shelf, name: str, why: str) -> None:
    site.say(f"validating this robot's slots with {shelf.kind.noun} {name}")
    try:
        if shelf.kind is Kind.RELEASE:
            validation.validate_release(site.root, shelf.folders / name, site.current_release())
        elif name == STOCK:
            validation.validate_policy_set(
                site.root, site.current_release(), paths.STOCK_POLICY_DIR
            )
        else:
            validation.gate_every_file(shelf.folders / name)
            folder = paths.POLICY_SETS / name
            validation.validate_policy_set(site.root, site.current_release(), folder)
        try_out(site, shelf, name, why)
    except FailedTrial:
        raise
    except Fault as fault:
        site.note(shelf.kind, name, Event.REFUSED, str(fault))
        raise


def _is_older(one: Contents, other: Contents) -> bool:
    return Version(one.version) < Version(other.version)


def _refuse_downgrade(current: Contents | None, payload: Payload) -> None:
    if current and _is_older(payload.contents, current):
        raise Downgrade(
            f"is older than the {current.kind.noun} in use",
            expected=f"version {current.version} or newer",
            found=payload.contents.version,
            fix="give --allow-downgrade if that is what you want",
            path=payload.source,
        )


def _no_way_back(shelf: Shelf, found: str) -> NotInstalled:
    return NotInstalled(
        f"there is no {shelf.kind.noun} to go back to: {found}",
        expected=f"a whole {shelf.kind.noun} behind the link `previous`",
        found=found,
        fix="install the archive that you want with `duckboard release install --allow-downgrade`",
    )
