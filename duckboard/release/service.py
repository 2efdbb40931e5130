"""Which daemon runs the robot. Each order of steps leaves one of them enabled at every moment."""

import dataclasses

from duckboard import paths
from duckboard.errors import Fault
from duckboard.files import write_atomically
from duckboard.release import health
from duckboard.release.contents import Kind
from duckboard.release.errors import FailedTrial
from duckboard.release.history import Event
from duckboard.release.site import Site
from duckboard.release.units import AGENT, ROBOTD, SETTLE
from duckboard.release.validation import validate_for_take_over

_ROBOTD_WAS_STOPPED = paths.STATE_DIR / "robotd-was-stopped"


def write_units(site: Site) -> bool:
    units, release = site.units, site.current_release()
    changed = units.write(AGENT, release) | units.write(SETTLE, release) | units.enable(SETTLE)
    if changed and site.systemd:
        site.systemd.call("daemon-reload")
    return changed


def displace_robotd(site: Site) -> bool:
    """From the next boot on. Where both are enabled, the agent's Conflicts= makes it win."""
    changed = site.units.enable(AGENT)
    return (site.units.has_robotd and site.units.mask_robotd()) or changed


def take_over(site: Site) -> bool:
    """The caller holds the lock, as for `hand_back`. Returns whether anything changed."""
    units, systemd, release = site.units, site.systemd, site.current_release()
    displaced = units.is_enabled(AGENT) and (units.robotd_is_masked or not units.has_robotd)
    if displaced and (systemd is None or systemd.is_active(AGENT)):
        return write_units(site)
    site.say("validating this robot's slots")
    validate_for_take_over(site.root, release)
    write_units(site)
    if systemd:
        health.wait_until_safe(site)
        if not units.is_enabled(AGENT):
            _remember_robotd(site, stopped=not systemd.is_active(ROBOTD))
    displace_robotd(site)
    if systemd and (problem := _start_agent(site)):
        _restore_robotd(site)
        site.note(Kind.RELEASE, release.name, Event.HANDED_BACK, problem)
        raise FailedTrial(
            f"the take-over was undone: {problem}",
            expected="an agent that is healthy, or degraded by the robot's own faults",
            found=problem,
            fix="robotd is as it was; `journalctl -u duckboard` has the agent's own words",
        )
    site.note(Kind.RELEASE, release.name, Event.TOOK_OVER, "on request")
    return True


def hand_back(site: Site) -> bool:
    if not (site.units.is_enabled(AGENT) or site.units.robotd_is_masked or site.runs_our_agent()):
        return False
    if site.systemd:
        health.wait_until_safe(site)
    _restore_robotd(site)
    site.note(Kind.RELEASE, site.shelf(Kind.RELEASE).current or "", Event.HANDED_BACK, "on request")
    return True


def _start_agent(site: Site) -> str | None:
    assert site.systemd
    site.say("starting the agent")
    try:
        site.systemd.call("daemon-reload")
        if site.units.has_robotd:
            site.systemd.call("stop", ROBOTD)
            # The stock updater rolls its release back if it finds robotd failed.
            if site.systemd.state(ROBOTD) == "failed":
                site.systemd.call("reset-failed", ROBOTD)
        site.systemd.call("start", AGENT, timeout_s=site.patience.start_s)
    except Fault as fault:
        return str(fault)
    patience = dataclasses.replace(site.patience, watch_s=0)
    return health.watch(dataclasses.replace(site, patience=patience, say=lambda _: None), None)


def _restore_robotd(site: Site) -> None:
    site.units.unmask_robotd()
    site.units.disable(AGENT)
    if site.systemd:
        site.systemd.call("daemon-reload")
        site.systemd.call("stop", AGENT)
        if site.units.has_robotd and not site.root.locate(_ROBOTD_WAS_STOPPED).exists():
            site.systemd.call("start", ROBOTD)
    _remember_robotd(site, stopped=False)


def _remember_robotd(site: Site, *, stopped: bool) -> None:
    marker = site.root.locate(_ROBOTD_WAS_STOPPED)
    if stopped:
        write_atomically(marker, b"")
    else:
        marker.unlink(missing_ok=True)
