"""Switch, watch, and keep or undo: the one way in which `current` changes on a robot."""

import contextlib
import dataclasses
import errno
import math
from collections.abc import Iterator
from pathlib import Path

from duckboard import paths
from duckboard.config.layers import read_config
from duckboard.config.settings import SLOTS
from duckboard.errors import ConfigFault, Fault
from duckboard.protocol.client import Client
from duckboard.release import health, history
from duckboard.release.contents import Kind
from duckboard.release.errors import FailedTrial, NoRoom
from duckboard.release.history import Event
from duckboard.release.shelf import STOCK, Shelf
from duckboard.release.site import Site
from duckboard.release.units import AGENT, SETTLE

_CUT_OFF = "the update was cut off before its verdict"


@contextlib.contextmanager
def exclusively(site: Site) -> Iterator[list[str]]:
    """Hold the lock, with earlier updates settled first and no leftovers afterwards."""
    with site.locked():
        undone = [note for kind in Kind if (note := _settle(site, site.shelf(kind)))]
        _prune(site)
        try:
            yield undone
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise NoRoom(
                "the disk filled up",
                expected="the room that was free at the start",
                found=str(error),
                fix="delete old recordings or downloads on this partition, and try again",
            ) from None
        finally:
            _prune(site)


def settle(site: Site) -> list[str]:
    """Wait for a running update to end or die, then undo whatever has no verdict."""
    patience = dataclasses.replace(site.patience, lock_s=math.inf)
    with exclusively(dataclasses.replace(site, patience=patience)) as undone:
        return undone


def try_out(site: Site, shelf: Shelf, name: str, why: str) -> None:
    """Make `name` current. If the robot does worse for it, go back and raise FailedTrial."""
    old, old_release = shelf.current or STOCK, site.current_release()
    old_is_damaged = shelf.is_damaged(old)
    live = site.runs_our_agent()
    before = None
    if live:
        health.wait_until_safe(site)
        before = health.snapshot(site)
    history.record(site.root, shelf.kind, name, Event.TRIAL, f"{why}, in place of {old}")
    site.say(f"switching from {old} to {name}")
    try:
        shelf.begin_trial(name)
        if live and site.systemd:
            # If this process is killed, the robot need not wait for a reboot to get `old` back.
            guard = (old_release / "bin" / "duckboard", "release", "settle")
            site.systemd.run_apart("duckboard: undo this update if it is cut off", *guard)
        _write_unit(site, shelf, name, AGENT)
        problem = _apply_and_watch(site, shelf.kind, before) if live else None
    except (Fault, OSError) as error:
        problem = str(error)
    except KeyboardInterrupt:
        problem = "interrupted"
    if problem:
        site.say(f"going back to {old}: {problem}")
        _undo(site, shelf, name, problem)
        raise FailedTrial(
            f"{shelf.kind.noun} {name} was rolled back: {problem}",
            expected=f"that the robot does as well as with {old}",
            found=problem,
            fix=f"{_recovery(site, old, before) if live else f'{old} is current again'}; "
            "`journalctl -u duckboard` has the agent's own words",
        )
    shelf.keep(old_is_damaged=old_is_damaged)
    watched = f"no worse for {site.patience.watch_s:g} s"
    site.note(shelf.kind, name, Event.KEPT, watched if live else "the slots validate; no agent ran")
    # What undoes a bad release is itself replaced only by a good one.
    with _as_warning(site):
        _write_unit(site, shelf, name, SETTLE)


def _apply_and_watch(site: Site, kind: Kind, before: health.Snapshot | None) -> str | None:
    _apply(site, kind)
    return health.watch(site, before, may_drop=kind is Kind.POLICIES)


def _apply(site: Site, kind: Kind, *options: str) -> None:
    assert site.systemd
    if kind is Kind.RELEASE or health.snapshot(site) is None:
        site.systemd.call("restart", *options, AGENT, timeout_s=site.patience.start_s)
        return
    with Client(site.socket, site.patience.start_s) as client:
        client.ask("robot.reloadPolicies")
        if error := client.call("robot.policies").get("change_error"):
            raise FailedTrial(
                f"the reload failed: {error}",
                expected="that the agent loads the set",
                found=str(error),
                fix="see `duckboard status`",
            )


def _undo(site: Site, shelf: Shelf, name: str, reason: str) -> None:
    """No step may keep the later ones from running. Each can be repeated after a kill."""
    live = site.runs_our_agent()
    if live:
        with _as_warning(site):
            health.wait_until_safe(site)
    if old := shelf.fallback:
        with _as_warning(site):
            _write_unit(site, shelf, old, AGENT)
        shelf.revert()
    if live:
        # At boot the agent is ordered after us, so waiting for it here would never end.
        with _as_warning(site):
            _apply(site, shelf.kind, "--no-block")
    site.note(shelf.kind, name, Event.ROLLED_BACK, reason)


def _recovery(site: Site, old: str, before: health.Snapshot | None) -> str:
    brief = dataclasses.replace(site, patience=dataclasses.replace(site.patience, watch_s=0))
    problem = health.watch(dataclasses.replace(brief, say=lambda _: None), before)
    return f"{old} is back, but: {problem}" if problem else f"{old} is running again"


def _settle(site: Site, shelf: Shelf) -> str | None:
    entries = [each for each in history.read_history(site.root) if each.kind == shelf.kind]
    open_trial = entries[-1].name if entries and entries[-1].event == Event.TRIAL else None
    if not shelf.fallback:
        if open_trial is None:
            return None
        if open_trial == (shelf.current or STOCK):
            site.note(shelf.kind, open_trial, Event.KEPT, "it passed, and was cut off just after")
            return None
    name = open_trial or shelf.current or STOCK
    _undo(site, shelf, name, _CUT_OFF)
    note = f"{shelf.kind.noun} {name} was rolled back: {_CUT_OFF}"
    site.say(note)
    return note


def _write_unit(site: Site, shelf: Shelf, name: str, unit: str) -> None:
    if shelf.kind is Kind.RELEASE and site.units.write(unit, shelf.folders / name) and site.systemd:
        site.systemd.call("daemon-reload")


def _prune(site: Site) -> None:
    for kind in Kind:
        with _as_warning(site):
            site.shelf(kind).prune(_configured_files(site) if kind is Kind.POLICIES else ())


def _configured_files(site: Site) -> list[Path]:
    try:
        config = read_config(None, site.root)
    except ConfigFault:
        config = None
    if config is None or config.upper_fault:
        return list(site.shelf(Kind.POLICIES).folders.glob("*"))  # it may name any of them
    policy = config.settings.policy
    names = [*(getattr(policy, slot) for slot in SLOTS), *(skill.path for skill in policy.skill)]
    return [site.root.locate(paths.CURRENT_POLICY_SET / name) for name in names if name]


@contextlib.contextmanager
def _as_warning(site: Site) -> Iterator[None]:
    try:
        yield
    except (Fault, OSError) as error:
        site.say(f"warning: {error}")
