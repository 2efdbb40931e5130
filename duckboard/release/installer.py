"""The first install, from an unpacked bundle, and its undo. No config or policy is touched."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from duckboard import paths
from duckboard.release import service
from duckboard.release.activation import exclusively
from duckboard.release.architecture import require_architecture
from duckboard.release.contents import Kind
from duckboard.release.errors import BadSignature, NotInstalled
from duckboard.release.group import GROUP, ensure_group, ensure_store
from duckboard.release.history import Event
from duckboard.release.keys import Key, keys_to_trust, trust
from duckboard.release.machine import Machine
from duckboard.release.payload import Payload, from_archive, from_folder
from duckboard.release.signature import read_signature, verified_by
from duckboard.release.units import AGENT, SETTLE, is_writable, make_link
from duckboard.release.update import (
    Outcome,
    install_payload,
    require_supported,
)

COMMAND = paths.CURRENT_RELEASE / "bin" / "duckboard"
_ON_PATH = Path("/usr/local/bin")


def install(
    machine: Machine,
    bundle: Path,
    *,
    keys: Sequence[Key] = (),
    take_over: bool = False,
    allow_downgrade: bool = False,
) -> Outcome:
    return _install(machine, from_folder(Kind.RELEASE, bundle), keys, take_over, allow_downgrade)


def install_first_archive(machine: Machine, archive: Path, key_files: Iterable[Path]) -> Outcome:
    """Onto a card that has no release, and so no key to judge the archive by."""
    keys = first_keys(archive, key_files)
    machine.say(f"verifying {archive.name}")
    with verified_by(archive, keys) as file:
        payload = from_archive(file, archive)
        require_release(payload)
        for key in keys:
            machine.say(f"the robot will trust key {key.id}, from {key.file}")
        return _install(machine, payload, keys, take_over=False, allow_downgrade=False)


def first_keys(archive: Path, key_files: Iterable[Path]) -> list[Key]:
    """What a first install gives the robot to trust. One of them must have signed `archive`."""
    signer, keys = read_signature(archive).signer, keys_to_trust(key_files)
    if signer not in (key.id for key in keys):
        raise BadSignature(
            "is not signed by a key that the robot would be given",
            expected=", ".join(f"key {key.id} ({key.file})" for key in keys),
            found=f"key {signer}",
            fix="sign it with `duckboard release sign`, or give its signer's .pub with --trust",
            path=archive,
        )
    return keys


def require_release(payload: Payload) -> None:
    if payload.contents.kind is not Kind.RELEASE:
        raise NotInstalled(
            "is a policy set, and duckboard is not installed on this robot",
            expected="a bundle, for a first install",
            found="a policy set",
            fix="install a bundle first, and then this set",
            path=payload.source,
        )


def _install(
    machine: Machine, payload: Payload, keys: Sequence[Key], take_over: bool, allow_downgrade: bool
) -> Outcome:
    require_architecture(machine, payload)
    store = machine.store(Kind.RELEASE)
    store.links.mkdir(parents=True, exist_ok=True)
    with exclusively(machine):
        if store.current:
            changed = install_payload(machine, payload, allow_downgrade).changed
        else:
            # Keys first: a release with none would refuse the install that follows a power cut.
            require_supported(payload.contents)
            for key in keys:
                trust(machine.root, key)
            changed = _install_first(machine, payload)
        changed |= _set_up_system(machine, keys)
        if take_over:
            changed |= service.take_over(machine)
        elif not machine.units.has_robotd and machine.units.enable(AGENT):
            changed = True
            if machine.systemd:
                machine.say("starting the agent, since this robot has no robotd")
                machine.systemd.call("start", AGENT)
    return Outcome(Kind.RELEASE, payload.contents.version, changed)


def lay_release(root: Path, bundle: Path, keys: Iterable[Key] = ()) -> None:
    """Set up the system in the folder `root` to boot into the agent of the unpacked `bundle`.

    Nothing of the bundle is run, so it may be for any architecture, and nothing is validated.
    """
    machine = Machine(paths.Root(root.resolve()))
    payload = from_folder(Kind.RELEASE, bundle)
    machine.store(Kind.RELEASE).links.mkdir(parents=True, exist_ok=True)
    with exclusively(machine):
        _install_first(machine, payload)
        _set_up_system(machine, list(keys))
        service.displace_robotd(machine)


def uninstall(machine: Machine) -> bool:
    """Keys, policy sets, the store, recordings and the history stay."""
    store = machine.store(Kind.RELEASE)
    if not store.folders.exists():
        return False
    with exclusively(machine):
        service.hand_back(machine)
        if machine.units.delete(AGENT) | machine.units.delete(SETTLE) and machine.systemd:
            machine.systemd.call("daemon-reload")
        link = machine.root.locate(_ON_PATH) / COMMAND.name
        if link.is_symlink() and link.readlink() == COMMAND:
            link.unlink()
        machine.note(Kind.RELEASE, store.current or "", Event.UNINSTALLED, "on request")
        for name in ("previous", "current"):
            (store.links / name).unlink(missing_ok=True)
        shutil.rmtree(store.folders)
    return True


def _install_first(machine: Machine, payload: Payload) -> bool:
    store = machine.store(Kind.RELEASE)
    if store.holds(store.current, payload.contents):
        return False
    require_supported(payload.contents)
    machine.say(f"copying release {payload.contents.version}")
    name = store.add(payload)
    store.point("current", name)
    machine.note(Kind.RELEASE, name, Event.INSTALLED, f"from {payload.source.name}")
    return True


def _set_up_system(machine: Machine, keys: Sequence[Key]) -> bool:
    machine.root.locate(paths.TRUSTED_KEYS).mkdir(exist_ok=True)
    planted = [trust(machine.root, key) for key in keys]
    group_id = ensure_group(machine.root)
    if group_id is None:
        machine.say(f"warning: the group {GROUP} cannot be added, so only root can use the agent")
    ensure_store(machine.root, group_id)
    return service.write_units(machine) | _put_on_path(machine) | any(planted)


def _put_on_path(machine: Machine) -> bool:
    link = machine.root.locate(_ON_PATH) / COMMAND.name
    if link.is_symlink() and link.readlink() == COMMAND:
        return False
    if os.path.lexists(link):
        machine.say(f"{_ON_PATH / COMMAND.name} is another program, and stays; run {COMMAND}")
    elif not is_writable(link.parent):
        machine.say(f"{_ON_PATH} is read-only, so run duckboard as {COMMAND}")
    else:
        return make_link(link, COMMAND)
    return False
