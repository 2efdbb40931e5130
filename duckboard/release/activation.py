"""Switch, watch, and keep or undo: the one way in which `current` changes on a robot."""

import contextlib
import errno
import math
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from duckboard import paths
from duckboard.client.robot import Robot
from duckboard.client.snapshot import Snapshot
from duckboard.config.layers import read_config
from duckboard.config.settings import SLOTS
from duckboard.errors import ConfigFault, Fault
from duckboard.release import health, history
from duckboard.release.contents import Kind
from duckboard.release.errors import NoRoom, RolledBack
from duckboard.release.history import Event
from duckboard.release.machine import Machine
from duckboard.release.sitting import prepare_for_restart
from duckboard.release.units import AGENT, SETTLE
from duckboard.release.version_store import STOCK, VersionStore

_CUT_OFF = "the update was cut off before its verdict"


@contextlib.contextmanager
def exclusively(machine: Machine) -> Iterator[list[str]]:
    """Hold the lock, with earlier updates settled first and no leftovers afterwards."""
    with machine.locked():
        undone = [note for kind in Kind if (note := _settle(machine, machine.store(kind)))]
        _prune(machine)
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
            _prune(machine)


def settle(machine: Machine) -> list[str]:
    """Wait for a running update to end or die, then undo whatever has no verdict."""
    timeouts = replace(machine.timeouts, lock_s=math.inf)
    with exclusively(replace(machine, timeouts=timeouts)) as undone:
        return undone


def activate(machine: Machine, store: VersionStore, name: str, why: str) -> None:
    """Make `name` current. If the robot does worse for it, go back and raise RolledBack."""
    old, old_release = store.current or STOCK, machine.current_release()
    old_is_damaged = store.is_damaged(old)
    live = machine.runs_our_agent()
    before = None
    if live:
        _prepare(machine, store.kind)
        before = health.snapshot(machine)
    history.record(machine.root, store.kind, name, Event.SWITCHED, f"{why}, in place of {old}")
    machine.say(f"switching from {old} to {name}")
    try:
        store.switch(name)
        if live and machine.systemd:
            # If this process is killed, the robot need not wait for a reboot to get `old` back.
            guard = (old_release / "bin" / "duckboard", "release", "settle")
            machine.systemd.run_apart("duckboard: undo this update if it is cut off", *guard)
        _write_unit(machine, store, name, AGENT)
        problem = _apply_and_watch(machine, store.kind, before) if live else None
    except (Fault, OSError) as error:
        problem = str(error)
    except KeyboardInterrupt:
        problem = "interrupted"
    if problem:
        machine.say(f"going back to {old}: {problem}")
        _undo(machine, store, name, problem)
        raise RolledBack(
            f"{store.kind.noun} {name} was rolled back: {problem}",
            expected=f"that the robot does as well as with {old}",
            found=problem,
            fix=f"{_recovery(machine, old, before) if live else f'{old} is current again'}; "
            "`journalctl -u duckboard` has the agent's own words",
        )
    store.keep(old_is_damaged=old_is_damaged)
    watched = f"no worse for {machine.timeouts.watch_s:g} s"
    machine.note(store.kind, name, Event.KEPT, watched if live else "no agent ran")
    # The settle unit undoes bad releases, so only a release that has passed may replace it.
    with _as_warning(machine):
        _write_unit(machine, store, name, SETTLE)


def _prepare(machine: Machine, kind: Kind) -> None:
    """A policy set is reloaded with no restart, so the robot keeps its balance."""
    if kind is Kind.RELEASE:
        prepare_for_restart(machine)
    else:
        health.wait_until_safe(machine)


def _apply_and_watch(machine: Machine, kind: Kind, before: Snapshot | None) -> str | None:
    _apply(machine, kind)
    return health.watch(machine, before, may_drop=kind is Kind.POLICIES)


def _apply(machine: Machine, kind: Kind, *options: str) -> None:
    assert machine.systemd
    if kind is Kind.RELEASE or health.snapshot(machine) is None:
        machine.systemd.call("restart", *options, AGENT, timeout_s=machine.timeouts.start_s)
        return
    with Robot(machine.socket, timeout_s=machine.timeouts.start_s) as robot:
        robot.reload_policies()
        if error := robot.policies().change_error:
            raise RolledBack(
                f"the reload failed: {error}",
                expected="that the agent loads the set",
                found=error,
                fix="see `duckboard status`",
            )


def _undo(machine: Machine, store: VersionStore, name: str, reason: str) -> None:
    """No step may keep the later ones from running. Each can be repeated after a kill."""
    live = machine.runs_our_agent()
    if live:
        with _as_warning(machine):
            # A bad release must go, even with nobody there to ask.
            _prepare(replace(machine, consent=lambda _: True), store.kind)
    if old := store.fallback:
        with _as_warning(machine):
            _write_unit(machine, store, old, AGENT)
        store.revert()
    if live:
        # At boot the agent is ordered after us, so waiting for it here would never end.
        with _as_warning(machine):
            _apply(machine, store.kind, "--no-block")
    machine.note(store.kind, name, Event.ROLLED_BACK, reason)


def _recovery(machine: Machine, old: str, before: Snapshot | None) -> str:
    brief = replace(machine, timeouts=replace(machine.timeouts, watch_s=0))
    problem = health.watch(replace(brief, say=lambda _: None), before)
    return f"{old} is back, but: {problem}" if problem else f"{old} is running again"


def _settle(machine: Machine, store: VersionStore) -> str | None:
    entries = [each for each in history.read_history(machine.root) if each.kind == store.kind]
    undecided = entries[-1].name if entries and entries[-1].event == Event.SWITCHED else None
    if not store.fallback:
        if undecided is None:
            return None
        if undecided == (store.current or STOCK):
            machine.note(store.kind, undecided, Event.KEPT, "it passed, and was cut off just after")
            return None
    name = undecided or store.current or STOCK
    _undo(machine, store, name, _CUT_OFF)
    note = f"{store.kind.noun} {name} was rolled back: {_CUT_OFF}"
    machine.say(note)
    return note


def _write_unit(machine: Machine, store: VersionStore, name: str, unit: str) -> None:
    if (
        store.kind is Kind.RELEASE
        and machine.units.write(unit, store.folders / name)
        and machine.systemd
    ):
        machine.systemd.call("daemon-reload")


def _prune(machine: Machine) -> None:
    for kind in Kind:
        with _as_warning(machine):
            machine.store(kind).prune(_configured_files(machine) if kind is Kind.POLICIES else ())


def _configured_files(machine: Machine) -> list[Path]:
    try:
        config = read_config(None, machine.root)
    except ConfigFault:
        config = None
    if config is None or config.upper_fault:
        return list(machine.store(Kind.POLICIES).folders.glob("*"))  # it may name any of them
    policy = config.settings.policy
    names = [*(getattr(policy, slot) for slot in SLOTS), *(skill.path for skill in policy.skill)]
    return [machine.root.locate(paths.CURRENT_POLICY_SET / name) for name in names if name]


@contextlib.contextmanager
def _as_warning(machine: Machine) -> Iterator[None]:
    try:
        yield
    except (Fault, OSError) as error:
        machine.say(f"warning: {error}")
