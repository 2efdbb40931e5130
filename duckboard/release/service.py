"""Which daemon runs the robot. Each order of steps leaves one of them enabled at every moment."""

import contextlib

from msgspec.structs import replace

from duckboard import paths
from duckboard.config.layers import Table, read_config
from duckboard.errors import ConfigFault, Fault
from duckboard.files import write_atomically
from duckboard.paths import Root
from duckboard.release import health
from duckboard.release.contents import Kind
from duckboard.release.errors import RolledBack
from duckboard.release.history import Event
from duckboard.release.machine import Machine
from duckboard.release.sitting import prepare_for_restart
from duckboard.release.take_over_state import take_over_notice
from duckboard.release.units import AGENT, ROBOTD, SETTLE
from duckboard.release.validation import validate_for_take_over
from duckboard.slots.history import TAKE_OVER_MARK

# By the section of robotd.toml whose `enabled = false` turns each off.
_FEATURES = {
    "audio": "sound: its voice, and its hearing of petting and noises",
    "emotions": "emotions, such as those on the gamepad's Y button and bumpers",
    "idle": "the head's idle glances",
}
_ALWAYS = (
    "games: theremin, chorale, laser tracking, soccer and the autonomous mode",
    "updates of the stock daemon, until you hand back",
)
_FACE_BOARD = "the flashlight, and the stream of the head's IMU"


_ROBOTD_WAS_STOPPED = paths.STATE_DIR / "robotd-was-stopped"
# The agent then knows that the configured policies have driven this robot.
_TAKEN_OVER = paths.STATE_DIR / TAKE_OVER_MARK


def write_units(machine: Machine) -> bool:
    units, release = machine.units, machine.current_release()
    changed = units.write(AGENT, release) | units.write(SETTLE, release) | units.enable(SETTLE)
    if changed and machine.systemd:
        machine.systemd.call("daemon-reload")
    return changed


def displace_robotd(machine: Machine) -> bool:
    """From the next boot on. Where both are enabled, the agent's Conflicts= makes it win."""
    changed = machine.units.enable(AGENT)
    return (machine.units.has_robotd and machine.units.mask_robotd()) or changed


def take_over(machine: Machine) -> bool:
    """The caller holds the lock, as for `hand_back`. Returns whether anything changed."""
    units, systemd, release = machine.units, machine.systemd, machine.current_release()
    displaced = units.is_enabled(AGENT) and (units.robotd_is_masked or not units.has_robotd)
    if displaced and (systemd is None or systemd.is_active(AGENT)):
        return write_units(machine)
    if not units.lasting:
        machine.say("the root is read-only, so this take-over will last only until the next boot")
    if units.has_robotd:
        machine.say("without robotd, this robot will lose:")
        for feature in lost_by_take_over(machine.root):
            machine.say(f"  {feature}")
    machine.say("validating this robot's slots")
    validate_for_take_over(machine.root, release)
    write_units(machine)
    if systemd:
        prepare_for_restart(machine)
        if not units.is_enabled(AGENT):
            _remember_robotd(machine, stopped=not systemd.is_active(ROBOTD))
    if units.has_robotd and not displaced:
        write_atomically(machine.root.locate(_TAKEN_OVER), b"")
    displace_robotd(machine)
    if systemd and (problem := _start_agent(machine)):
        _restore_robotd(machine)
        machine.note(Kind.RELEASE, release.name, Event.HANDED_BACK, problem)
        raise RolledBack(
            f"the take-over was undone: {problem}",
            expected="an agent that is healthy, or degraded by the robot's own faults",
            found=problem,
            fix="robotd is as it was; `journalctl -u duckboard` has the agent's own words",
        )
    machine.note(Kind.RELEASE, release.name, Event.TOOK_OVER, "on request")
    return True


def hand_back(machine: Machine) -> bool:
    units = machine.units
    in_force = units.is_enabled(AGENT) or units.robotd_is_masked or machine.runs_our_agent()
    # One that a reboot has undone leaves only its warning to end.
    if not (in_force or take_over_notice(machine.root)):
        return False
    if units.has_robotd:
        machine.say("robotd will ignore these, which are kept for the next take-over:")
        for each in ignored_by_robotd(machine):
            machine.say(f"  {each}")
    if in_force:
        if machine.systemd:
            prepare_for_restart(machine)
        _restore_robotd(machine)
    machine.note(
        Kind.RELEASE, machine.store(Kind.RELEASE).current or "", Event.HANDED_BACK, "on request"
    )
    return True


def _start_agent(machine: Machine) -> str | None:
    assert machine.systemd
    machine.say("starting the agent")
    try:
        machine.systemd.call("daemon-reload")
        if machine.units.has_robotd:
            machine.systemd.call("stop", ROBOTD)
            # The stock updater rolls its release back if it finds robotd failed.
            if machine.systemd.state(ROBOTD) == "failed":
                machine.systemd.call("reset-failed", ROBOTD)
        machine.systemd.call("start", AGENT, timeout_s=machine.timeouts.start_s)
    except Fault as fault:
        return str(fault)
    timeouts = replace(machine.timeouts, watch_s=0)
    return health.watch(replace(machine, timeouts=timeouts, say=lambda _: None), None)


def _restore_robotd(machine: Machine) -> None:
    machine.root.locate(_TAKEN_OVER).unlink(missing_ok=True)
    machine.units.unmask_robotd()
    machine.units.disable(AGENT)
    if machine.systemd:
        machine.systemd.call("daemon-reload")
        machine.systemd.call("stop", AGENT)
        if machine.units.has_robotd and not machine.root.locate(_ROBOTD_WAS_STOPPED).exists():
            machine.systemd.call("start", ROBOTD)
    _remember_robotd(machine, stopped=False)


def _remember_robotd(machine: Machine, *, stopped: bool) -> None:
    marker = machine.root.locate(_ROBOTD_WAS_STOPPED)
    if stopped:
        write_atomically(marker, b"")
    else:
        marker.unlink(missing_ok=True)


def lost_by_take_over(root: Root) -> list[str]:
    """What robotd does on this robot, and the agent does not."""
    try:
        config = read_config(None, root)
    except ConfigFault:
        return [*_FEATURES.values(), _FACE_BOARD, *_ALWAYS]
    lost = [text for name, text in _FEATURES.items() if not _is_off(config.table, name)]
    if config.settings.board.version != "zero3":
        lost.append(_FACE_BOARD)
    return [*lost, *_ALWAYS]


def ignored_by_robotd(machine: Machine) -> list[str]:
    """What this robot has, and only the agent applies."""
    from duckboard.bodies.bus.calibration import calibration_file

    ignored = []
    if calibration_file(machine.root.locate(paths.STATE_DIR)).path.exists():
        ignored.append("the calibration: each joint's offset, and the IMU's tilt")
    if name := machine.store(Kind.POLICIES).current:
        ignored.append(f"policy set {name}: the stock set runs in its place")
    with contextlib.suppress(ConfigFault):
        if read_config(None, machine.root).table.get("duckboard"):
            ignored.append("the settings under [duckboard] in robotd.toml")
    return [
        *ignored,
        "any tuning that a slot was loaded with, and any fault of a self-test",
    ]


def _is_off(table: Table, name: str) -> bool:
    section = table.get(name)
    return isinstance(section, dict) and section.get("enabled") is False
