"""The first install, from an unpacked bundle, and its undo. No config or policy is touched."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from duckboard import paths
from duckboard.release import service
from duckboard.release.contents import Kind
from duckboard.release.group import GROUP, ensure_group, ensure_store
from duckboard.release.history import Event
from duckboard.release.keys import Key, read_key, trust
from duckboard.release.payload import Payload, from_folder
from duckboard.release.site import Site
from duckboard.release.trial import exclusively
from duckboard.release.units import AGENT, SETTLE, is_writable, make_link
from duckboard.release.update import Outcome, install_payload, require_architecture

COMMAND = paths.CURRENT_RELEASE / "bin" / "duckboard"
_ON_PATH = Path("/usr/local/bin")


def install(
    site: Site,
    bundle: Path,
    *,
    key_files: Iterable[Path] = (),
    take_over: bool = False,
    allow_downgrade: bool = False,
) -> Outcome:
    payload, keys = from_folder(Kind.RELEASE, bundle), [read_key(file) for file in key_files]
    require_architecture(site, payload)
    shelf = site.shelf(Kind.RELEASE)
    shelf.links.mkdir(parents=True, exist_ok=True)
    with exclusively(site):
        if shelf.current:
            changed = install_payload(site, payload, allow_downgrade).changed
        else:
            changed = _place(site, payload)
        changed |= _furnish(site, keys)
        if take_over:
            changed |= service.take_over(site)
        elif not site.units.has_robotd and site.units.enable(AGENT):
            changed = True
            if site.systemd:
                site.say("starting the agent, since this robot has no robotd")
                site.systemd.call("start", AGENT)
    return Outcome(Kind.RELEASE, payload.contents.version, changed)


def lay_release(root: Path, bundle: Path, key_files: Iterable[Path] = ()) -> None:
    """Set up the system in the folder `root` to boot into the agent of the unpacked `bundle`.

    Nothing of the bundle is run, so it may be for any architecture, and nothing is validated.
    """
    site = Site(paths.Root(root.resolve()))
    payload, keys = from_folder(Kind.RELEASE, bundle), [read_key(file) for file in key_files]
    site.shelf(Kind.RELEASE).links.mkdir(parents=True, exist_ok=True)
    with exclusively(site):
        _place(site, payload)
        _furnish(site, keys)
        service.displace_robotd(site)


def uninstall(site: Site) -> bool:
    """Keys, policy sets, the store, recordings and the history stay."""
    shelf = site.shelf(Kind.RELEASE)
    if not shelf.folders.exists():
        return False
    with exclusively(site):
        service.hand_back(site)
        if site.units.delete(AGENT) | site.units.delete(SETTLE) and site.systemd:
            site.systemd.call("daemon-reload")
        link = site.root.locate(_ON_PATH) / COMMAND.name
        if link.is_symlink() and link.readlink() == COMMAND:
            link.unlink()
        site.note(Kind.RELEASE, shelf.current or "", Event.UNINSTALLED, "on request")
        for name in ("previous", "current"):
            (shelf.links / name).unlink(missing_ok=True)
        shutil.rmtree(shelf.folders)
    return True


def _place(site: Site, payload: Payload) -> bool:
    shelf = site.shelf(Kind.RELEASE)
    if shelf.holds(shelf.current, payload.contents):
        return False
    site.say(f"copying release {payload.contents.version}")
    name = shelf.add(payload)
    shelf.point("current", name)
    site.note(Kind.RELEASE, name, Event.INSTALLED, f"from the folder {payload.source.name}")
    return True


def _furnish(site: Site, keys: list[Key]) -> bool:
    site.root.locate(paths.TRUSTED_KEYS).mkdir(exist_ok=True)
    planted = [trust(site.root, key) for key in keys]
    group_id = ensure_group(site.root)
    if group_id is None:
        site.say(f"warning: the group {GROUP} cannot be added, so only root can use the agent")
    ensure_store(site.root, group_id)
    return service.write_units(site) | _put_on_path(site) | any(planted)


def _put_on_path(site: Site) -> bool:
    link = site.root.locate(_ON_PATH) / COMMAND.name
    if link.is_symlink() and link.readlink() == COMMAND:
        return False
    if os.path.lexists(link):
        site.say(f"{_ON_PATH / COMMAND.name} is another program, and stays; run {COMMAND}")
    elif not is_writable(link.parent):
        site.say(f"{_ON_PATH} is read-only, so run duckboard as {COMMAND}")
    else:
        return make_link(link, COMMAND)
    return False
