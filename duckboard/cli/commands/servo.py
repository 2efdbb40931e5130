"""`duckboard servo`: look at the bus, and mend what `doctor` or `selftest` has found."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from duckboard import robot
from duckboard.cli.options import json_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.servo_port import bus_settings, port_options, state_dir_option, yes_option
from duckboard.errors import Fault

if TYPE_CHECKING:
    from duckboard.bodies.bus.port import BusPort
    from duckboard.bodies.bus.repair import Repair
    from duckboard.bodies.bus.survey import Survey


class Joint(click.ParamType[int]):
    """A joint's name, or its servo's id."""

    name = "joint"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        wanted = value.strip().lower().replace("-", "_")
        for joint, servo_id in enumerate(robot.SERVO_IDS):
            if wanted in (robot.JOINT_NAMES[joint], str(servo_id)):
                return int(servo_id)
        self.fail(f"{value!r} is none of {', '.join(robot.JOINT_NAMES)}, or their ids", param, ctx)


@click.group()
def command() -> None:
    """Find and mend servos: cables, ids, settings, a new one, a latched error.

    Stop the daemon before. A change is shown, and asked for, first. Support the robot: a servo
    that is changed goes limp.
    """


@command.command()
@port_options
@yes_option
@click.option("--reset-trims", is_flag=True, help="Also erase small trims in homing offsets.")
def fix(config_file: Path | None, port: str | None, yes: bool, reset_trims: bool) -> None:
    """Write the right settings to each servo that has a wrong one."""
    from duckboard.bodies.bus.repair import plan_fix
    from duckboard.config.impact_guard import impact_guard

    bus = bus_settings(config_file, port).bus

    def plan(_: "BusPort", found: "Survey") -> list["Repair"]:
        for servo in found.servos.values():
            if servo.trim and not reset_trims:
                echo(f"{robot.device_name(servo.id)} keeps its trim of {servo.trim:+} counts.")
        repairs = plan_fix(found, impact_guard(bus), keep_trims=not reset_trims)
        if not repairs and (fault := found.swap_fault()):
            raise fault
        return repairs

    found = _mend(bus.port, plan, yes, "has a wrong setting")
    if fault := found.swap_fault() or found.missing_fault():
        raise fault


@command.command()
@click.argument("joint", type=Joint())
@port_options
@yes_option
@state_dir_option
def adopt(
    joint: int, config_file: Path | None, port: str | None, yes: bool, state_dir: Path
) -> None:
    """Make the one factory-fresh servo on the bus JOINT, such as left_knee."""
    from duckboard.bodies.bus.calibration import clear_offset
    from duckboard.bodies.bus.repair import plan_adoption
    from duckboard.config.impact_guard import impact_guard

    bus = bus_settings(config_file, port).bus
    _mend(bus.port, lambda _, found: plan_adoption(found, joint, impact_guard(bus)), yes, "is new")
    name = robot.JOINT_NAMES[robot.SERVO_IDS.index(joint)]
    try:
        if offset := clear_offset(state_dir, name):
            echo(f"The old servo's offset of {offset:+.3f} rad is cleared: calibrate again.")
    except (Fault, OSError) as error:
        echo(f"warning: the offset of {name} is not cleared: {error}", err=True)
    _record_replacement(joint, state_dir, bus.port)


def _record_replacement(joint: int, state_dir: Path, port: str) -> None:
    from duckboard.bodies.bus.holders import is_pseudo_terminal
    from duckboard.recording.vetbook import book_to_keep, replace_servo, update_book

    if not (path := book_to_keep(state_dir, not is_pseudo_terminal(port))):
        return
    try:
        if damage := update_book(path, lambda book: replace_servo(book, joint)):
            echo(f"warning: {damage}", err=True)
        echo("The vet book has the replacement, and counts this servo's wear from zero.")
    except (Fault, OSError, ValueError) as error:
        echo(f"warning: the replacement is not in the vet book: {error}", err=True)


@command.command()
@click.argument("first", type=Joint())
@click.argument("second", type=Joint())
@port_options
@yes_option
def swap(first: int, second: int, config_file: Path | None, port: str | None, yes: bool) -> None:
    """Exchange the ids of the servos that now answer as FIRST and SECOND."""
    from duckboard.bodies.bus import xl330
    from duckboard.bodies.bus.repair import SPARE_ID, plan_swap
    from duckboard.bodies.bus.survey import find
    from duckboard.config.impact_guard import impact_guard

    if first == second:
        raise click.UsageError("give two different joints")
    bus = bus_settings(config_file, port).bus

    def plan(wire: "BusPort", found: "Survey") -> list["Repair"]:
        spare = find(wire, SPARE_ID, (xl330.BAUD,) * 2)
        return plan_swap(found, spare, (first, second), impact_guard(bus))

    _mend(bus.port, plan, yes, "")
    echo("If the robot was calibrated while these ids were swapped, calibrate it again.")


@command.command()
@click.argument("joints", type=Joint(), nargs=-1)
@port_options
@yes_option
def reboot(joints: tuple[int, ...], config_file: Path | None, port: str | None, yes: bool) -> None:
    """Clear a latched error, such as an overload, in JOINTS or in each servo that has one."""
    from duckboard.bodies.bus.repair import plan_reboot

    port = bus_settings(config_file, port).bus.port
    found = _mend(port, lambda _, found: plan_reboot(found, joints), yes, "has a latched error")
    if not joints and (fault := found.missing_fault()):
        raise fault


@command.command()
@port_options
@json_option
def scan(config_file: Path | None, port: str | None, as_json: bool) -> None:
    """List all that answers, with any id and at any baud rate. It changes nothing."""
    from duckboard.bodies.bus import survey, xl330
    from duckboard.bodies.bus.links import DEVICES

    answers = []
    with survey.open_port(bus_settings(config_file, port).bus.port) as wire:
        for each in survey.scan(wire):
            answers.append(each)
            if not as_json:
                version = f"model {each.model}, firmware {each.firmware}"
                echo(f"{robot.device_name(each.id):<27}{each.baud:>10,} baud  {version}")
    in_place = {each.id for each in answers if each.baud == xl330.BAUD}
    missing = [device_id for device_id in DEVICES if device_id not in in_place]
    if as_json:
        echo_json({"ok": not missing, "devices": list(map(vars, answers)), "missing": missing})
    elif missing:
        echo(f"Not at {xl330.BAUD:,} baud: {', '.join(map(robot.device_name, missing))}")
    sys.exit(bool(missing))


@command.command()
@port_options
@click.option("--seconds", type=click.FloatRange(0.1, 86_400), help="Stop after this long.")
@json_option
def watch(config_file: Path | None, port: str | None, seconds: float | None, as_json: bool) -> None:
    """Show each device's lost replies live, while you wiggle the cables. Ctrl-C ends it."""
    from duckboard.bodies.bus.links import bad_links
    from duckboard.bodies.bus.survey import open_port
    from duckboard.cli.link_watch import watch_links

    settings = bus_settings(config_file, port)
    most_percent = settings.duckboard.selftest.max_loss_percent
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_port(settings.bus.port) as wire:
        counts = watch_links(wire, seconds, most_percent, show=not as_json)
    links = bad_links(counts.percent(), most_percent)
    if as_json:
        devices = [{"id": i, "asked": n, "lost": counts.lost[i]} for i, n in counts.asked.items()]
        bad = [{"id": link.device_id, "part": link.part} for link in links]
        echo_json({"ok": not links, "devices": devices, "bad_links": bad})
    else:
        for line in [f"First bad link: {link.part}" for link in links] or ["No bad link."]:
            echo(line)
    sys.exit(bool(links))


def _mend(
    port: str, plan: Callable[["BusPort", "Survey"], list["Repair"]], yes: bool, trouble: str
) -> "Survey":
    from duckboard.bodies.bus.repair import carry_out
    from duckboard.bodies.bus.survey import open_port, search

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
