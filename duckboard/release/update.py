"""`release install` and `release rollback`, for bundles and policy sets alike."""

from pathlib import Path

from msgspec import Struct
from packaging.version import Version

from duckboard import paths
from duckboard.errors import Fault
from duckboard.release import validation
from duckboard.release.activation import activate, exclusively
from duckboard.release.architecture import require_architecture, runs_here
from duckboard.release.contents import Contents, Kind
from duckboard.release.errors import (
    CannotStart,
    Downgrade,
    NotInstalled,
    RolledBack,
)
from duckboard.release.history import Event, read_history
from duckboard.release.machine import Machine
from duckboard.release.payload import Payload, from_archive
from duckboard.release.signature import verified_copy
from duckboard.release.version_store import STOCK, VersionStore

# Earlier releases cannot start on today's robots, and their own `check` does not say so.
OLDEST_RELEASE = Version("0.2.0")
_ON_REQUEST = "rolling back on request"


class Outcome(Struct, frozen=True):
    kind: Kind
    version: str
    changed: bool


def install_archive(machine: Machine, archive: Path, *, allow_downgrade: bool = False) -> Outcome:
    machine.current_release()
    with exclusively(machine):
        machine.say(f"verifying {archive.name}")
        with verified_copy(archive, machine.root) as file:
            return install_payload(machine, from_archive(file, archive), allow_downgrade)


def install_payload(machine: Machine, payload: Payload, allow_downgrade: bool) -> Outcome:
    """The caller holds the lock, and vouches for `payload`."""
    contents = payload.contents
    store = machine.store(contents.kind)
    require_architecture(machine, payload)
    if store.holds(store.current, contents):
        return Outcome(contents.kind, contents.version, changed=False)
    require_supported(contents)
    if not allow_downgrade:
        _refuse_downgrade(store.contents(store.current), payload)
    if store.previous and store.holds(store.previous, contents):
        name = store.previous
    else:
        machine.say(f"unpacking {contents.kind.noun} {contents.version}")
        name = store.add(payload)
    _validate_and_activate(machine, store, name, f"installing {payload.source.name}")
    return Outcome(contents.kind, contents.version, changed=True)


def roll_back(machine: Machine, kind: Kind) -> Outcome:
    """Swap `current` and `previous`, with the same care as an update."""
    machine.current_release()
    store = machine.store(kind)
    with exclusively(machine):
        require_supported(store.contents(store.previous))
        if reason := why_no_way_back(machine.root, store):
            raise _no_way_back(store, reason)
        name = str(store.previous)
        _validate_and_activate(machine, store, name, _ON_REQUEST)
        return Outcome(kind, store.version(name) or name, changed=True)


def why_no_way_back(root: paths.Root, store: VersionStore) -> str | None:
    name = store.previous
    if name is None or name == store.current:
        return "none was installed before this one"
    contents, in_use = store.contents(name), store.contents(store.current)
    ours = (store.kind, store.current, Event.SWITCHED)
    switches = [each for each in read_history(root) if (each.kind, each.name, each.event) == ours]
    # A second rollback would bring back the very build that the first removed. History format 1
    # marks a rollback only by the start of its reason, so those words must never change.
    rolled_back = bool(switches) and switches[-1].reason.startswith(_ON_REQUEST)
    if not store.current or rolled_back or (contents and in_use and _is_older(in_use, contents)):
        return f"the other one here, {name}, is newer"
    if contents and _is_unsupported(contents):
        return f"the other one here, {name}, is older than {OLDEST_RELEASE}"
    if contents and (damage := contents.damage(store.folders / name)):
        return f"in {name}, {damage}"
    return None


def require_supported(contents: Contents | None) -> None:
    if contents and _is_unsupported(contents):
        raise CannotStart(
            f"release {contents.version} is too old to install or to go back to",
            expected=f"release {OLDEST_RELEASE} or newer",
            found=contents.version,
            fix="nothing was switched; install a newer release, or return to robotd with "
            "`duckboard service hand-back`",
        )


def _is_unsupported(contents: Contents) -> bool:
    return contents.kind is Kind.RELEASE and Version(contents.version) < OLDEST_RELEASE


def _validate_and_activate(machine: Machine, store: VersionStore, name: str, why: str) -> None:
    foreign = store.kind is Kind.RELEASE and not runs_here(store.folders / name)
    if not foreign:
        machine.say(f"validating this robot's slots with {store.kind.noun} {name}")
    try:
        if foreign:
            machine.say(f"release {name} cannot run on this machine, so it is not tried first")
        elif store.kind is Kind.RELEASE:
            validation.validate_release(
                machine.root, store.folders / name, machine.current_release()
            )
        elif name == STOCK:
            validation.validate_policy_set(
                machine.root, machine.current_release(), paths.STOCK_POLICY_DIR
            )
        else:
            validation.gate_every_file(store.folders / name)
            folder = paths.POLICY_SETS / name
            validation.validate_policy_set(machine.root, machine.current_release(), folder)
        activate(machine, store, name, why)
    except RolledBack:
        raise
    except Fault as fault:
        machine.note(store.kind, name, Event.REFUSED, str(fault))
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


def _no_way_back(store: VersionStore, found: str) -> NotInstalled:
    return NotInstalled(
        f"there is no {store.kind.noun} to go back to: {found}",
        expected=f"a whole {store.kind.noun} behind the link `previous`",
        found=found,
        fix="install the archive that you want with `duckboard release install --allow-downgrade`",
    )
