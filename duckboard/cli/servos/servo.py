"""`duckboard servo`: look at the bus, and mend what `doctor` or `selftest` has found."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from duckboard import robot
from duckboard.bodies.bus import xl330
from duckboard.cli.options import json_option
from duckboard.cli.output import echo, echo_json, echo_warning
from duckboard.cli.servos.port import (
    Joint,
    bench_options,
    note_in_vetbook,
    require_writable,
    yes_option,
)
from duckboard.errors import Fault
from duckboard.servos.findings import Places

if TYPE_CHECKING:
    from duckboard.bodies.bus.port import BusPort
    from duckboard.bodies.bus.survey import Survey
    from duckboard.config.settings import Settings
    from duckboard.servos.repair import Repair


@click.group()
def command() -> None:
    """Find and mend servos: cables, ids, settings, a new one, a latched error.

    Stop the daemon before, or give --host, which does that. A change is shown, and asked for,
    first. Support the robot: a servo that is changed goes limp.
    """


@command.command()
@bench_options
@yes_option
@click.option("--reset-trims", is_flag=True, help="Also erase small trims in homing offsets.")
def fix(places: Places, settings: "Settings", yes: bool, reset_trims: bool) -> None:
    """Write the right settings to each servo that has a wrong one."""
    from duckboard.servos.repair import plan_fix

    bus = settings.bus

    def plan(_: "BusPort", found: "Survey") -> list["Repair"]:
        for servo in found.servos.values():
            if servo.trim and not reset_trims:
                echo(f"{robot.device_name(servo.id)} keeps its trim of {servo.trim:+} counts.")
        repairs = plan_fix(found, bus.guard, keep_trims=not reset_trims)
        if not repairs and (fault := found.swap_fault()):
            raise fault
        return repairs

    found = _mend(bus.port, plan, yes, "has a wrong setting")
    if fault := found.swap_fault() or found.missing_fault():
        raise fault


@command.command()
@click.argument("joint", type=Joint())
@click.option(
    "--from",
    "old_id",
    type=click.IntRange(0, 252),
    default=xl330.FACTORY_ID,
    metavar="ID",
    help="The id that a used servo has now. If another has it too, unplug that other first.",
)
@bench_options
@yes_option
def adopt(joint: int, old_id: int, places: Places, settings: "Settings", yes: bool) -> None:
    """Make the one factory-fresh servo on the bus JOINT, such as left_knee."""
    from duckboard.bodies.bus.calibration import clear_offset
    from duckboard.bodies.bus.survey import find
    from duckboard.servos.record import forget_baseline
    from duckboard.servos.repair import plan_adoption

    if old_id == robot.IMU_ID:
        raise click.BadParameter("that is the IMU's id", param_hint="--from")
    bus, name = settings.bus, robot.joint_name(joint)

    def plan(wire: "BusPort", found: "Survey") -> list["Repair"]:
        new = found.fresh if old_id == xl330.FACTORY_ID else None
        new = new or find(wire, old_id, (xl330.BAUD, *xl330.OTHER_BAUDS))
        return plan_adoption(found, new, old_id, joint, bus.guard)

    _mend(bus.port, plan, yes, "is new")
    with _or_warn(f"the offset of {name} is not cleared"):
        if offset := clear_offset(places.state_dir, name):
            again = places.complete(f"run `duckboard calibrate {name}`")
            echo(f"The old servo's offset of {offset:+.3f} rad is cleared: {again}.")
    with _or_warn("the self-test still compares it with the old servo"):
        forget_baseline(places.state_dir, [name])
    _record_replacement(joint, places.state_dir, bus.port)


@contextlib.contextmanager
def _or_warn(consequence: str) -> Iterator[None]:
    """The servo has been changed by now, so the command has not failed."""
    try:
        yield
    except (Fault, OSError, ValueError) as error:
        echo_warning(f"{consequence}: {error}", err=True)


def _record_replacement(joint: int, state_dir: Path, port: str) -> None:
    from duckboard.bodies.bus.holders import is_pseudo_terminal
    from duckboard.recording.vetbook import book_to_keep, replace_servo, update_book

    if not (path := book_to_keep(state_dir, not is_pseudo_terminal(port))):
        return
    with _or_warn("the replacement is not in the vet book"):
        if damage := update_book(path, lambda book: replace_servo(book, joint)):
            echo_warning(damage, err=True)
        echo("The vet book has the replacement, and counts this servo's wear from zero.")


@command.command()
@click.argument("first", type=Joint())
@click.argument("second", type=Joint())
@bench_options
@yes_option
def swap(first: int, second: int, places: Places, settings: "Settings", yes: bool) -> None:
    """Exchange the ids of the servos that now answer as FIRST and SECOND.

    Each servo's calibration goes with it.
    """
    from duckboard.bodies.bus.calibration import calibration_file, write_calibration
    from duckboard.bodies.bus.survey import find
    from duckboard.servos.record import forget_baseline
    from duckboard.servos.repair import SPARE_ID, plan_swap
    from duckboard.state_file import DamagedState, NewerState

    if first == second:
        raise click.UsageError("give two different joints")
    one, other, state_dir = robot.joint_name(first), robot.joint_name(second), places.state_dir
    calibration = None
    try:
        calibration = calibration_file(state_dir).read()
    except (DamagedState, NewerState) as fault:
        echo_warning(f"{fault}; its offsets will not follow the servos", err=True)
    if calibration:  # or the agent would apply each offset to the wrong joint
        require_writable(state_dir)

    def plan(wire: "BusPort", found: "Survey") -> list["Repair"]:
        spare = find(wire, SPARE_ID, (xl330.BAUD,) * 2)
        return plan_swap(found, spare, (first, second), settings.bus.guard)

    _mend(settings.bus.port, plan, yes, "")
    if calibration:
        offsets = {one: calibration.offsets_rad[other], other: calibration.offsets_rad[one]}
        with _or_warn(f"the offsets of {one} and {other} are not exchanged, so calibrate both"):
            write_calibration(state_dir, calibration.with_offsets(offsets))
            echo("Each servo has kept its calibration.")
    with _or_warn("the self-test still compares each with the other servo"):
        forget_baseline(state_dir, [one, other])
    note_in_vetbook(places, settings, "swap", f"the ids of {one} and {other} were exchanged")
    echo(places.complete("Now check the ids by hand, with `duckboard selftest`."))


@command.command()
@click.argument("joints", type=Joint(), nargs=-1)
@bench_options
@yes_option
def reboot(joints: tuple[int, ...], places: Places, settings: "Settings", yes: bool) -> None:
    """Clear a latched error, such as an overload, in JOINTS or in each servo that has one."""
    from duckboard.servos.repair import plan_reboot

    port = settings.bus.port
    found = _mend(port, lambda _, found: plan_reboot(found, joints), yes, "has a latched error")
    if not joints and (fault := found.missing_fault()):
        raise fault


@command.command()
@bench_options
@yes_option
@json_option
def scan(places: Places, settings: "Settings", yes: bool, as_json: bool) -> None:
    """List all that answers, with any id and at any baud rate. It changes nothing."""
    from duckboard.bodies.bus import survey
    from duckboard.servos.links import DEVICES

    answers = []
    with survey.open_port(settings.bus.port) as wire:
        for each in survey.scan(wire):
            answers.append(each)
            if not as_json:
                firmware = "" if each.firmware is None else f", firmware {each.firmware}"
                version = f"model {each.model}{firmware}"
                echo(f"{robot.device_name(each.id):<27}{each.baud:>10,} baud  {version}")
        shared = _shared_ids(wire, places) if len(answers) < len(DEVICES) else []
    in_place = {each.id for each in answers if each.baud == xl330.BAUD}
    missing = [device_id for device_id in DEVICES if device_id not in in_place]
    if as_json:
        devices = msgspec.to_builtins(answers)
        echo_json({"ok": not missing, "devices": devices, "missing": missing, "notes": shared})
    elif missing:
        echo(f"Not at {xl330.BAUD:,} baud: {', '.join(map(robot.device_name, missing))}")
        for line in shared:
            echo(line)
    sys.exit(bool(missing))


@command.command()
@bench_options
@click.option("--seconds", type=click.FloatRange(0.1, 86_400), help="Stop after this long.")
@yes_option
@json_option
def watch(
    places: Places, settings: "Settings", seconds: float | None, yes: bool, as_json: bool
) -> None:
    """Show each device's lost replies live, while you wiggle the cables. Ctrl-C ends it."""
    from duckboard.bodies.bus.survey import open_port
    from duckboard.cli.servos.link_watch import watch_links
    from duckboard.servos.links import bad_links

    most_percent = settings.duckboard.selftest.max_loss_percent
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_port(settings.bus.port) as wire:
        counts = watch_links(wire, seconds, most_percent, show=not as_json)
        links = bad_links(counts.percent(), most_percent)
        shared = _shared_ids(wire, places) if 100 in counts.percent().values() else []
    if as_json:
        devices = [{"id": i, "asked": n, "lost": counts.lost[i]} for i, n in counts.asked.items()]
        bad = [{"id": link.device_id, "part": link.part} for link in links]
        echo_json({"ok": not links, "devices": devices, "bad_links": bad, "notes": shared})
    else:
        for line in [f"First bad link: {link.part}" for link in links] or ["No bad link."]:
            echo(line)
        for line in shared:
            echo(line)
    sys.exit(bool(links))


def _shared_ids(wire: "BusPort", places: Places) -> list[str]:
    """A ping cannot tell a garbled answer from none, and a read can."""
    from duckboard.bodies.bus.survey import roll_call
    from duckboard.servos.judge import shared_id

    found = roll_call(wire)
    silent = [i for i in robot.SERVO_IDS if i not in found.servos and i not in found.garbled]
    findings = (places.complete_finding(shared_id(each, silent)) for each in found.garbled)
    return [f"{each.message}: {each.repair}" for each in findings]


def _mend(
    port: str, plan: Callable[["BusPort", "Survey"], list["Repair"]], yes: bool, trouble: str
) -> "Survey":
    from duckboard.bodies.bus.survey import open_port, search
    from duckboard.servos.repair import carry_out

    with open_port(port) as wire:
        found = search(wire)
        repairs = plan(wire, found)
        if not repairs:
            echo(f"Nothing to do: none of the {len(found.servos)} servos that answer {trouble}.")
            return found
        _show(repairs)
        if not yes:
            click.confirm("Go ahead?", abort=True)
            wire.require_no_rival()  # a daemon may have started while we waited
        for repair in repairs:
            carry_out(wire, repair)
            echo(f"{repair.name}: done")
    return found


def _show(repairs: list["Repair"]) -> None:
    for repair in repairs:
        echo(f"{repair.name}:")
        for step in repair.steps():
            echo(f"  {step}")
    echo("Each of these joints will go limp, and stay so until the robot is next enabled.")
    if any(repair.servo.torque for repair in repairs):
        echo("warning: torque is on now. Hold the robot or lay it down, or it will drop.")
