"""`duckboard servo`: mend what the agent or `doctor --bus` has found."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from duckboard import robot
from duckboard.cli.options import config_option
from duckboard.cli.output import echo

if TYPE_CHECKING:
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


def bus_options(function: Callable[..., None]) -> Callable[..., None]:
    port = click.option("--port", help="The serial port, instead of `port` under [bus].")
    yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
    return config_option(port(yes(function)))


@click.group()
def command() -> None:
    """Mend servos: their settings, a new one, a latched error.

    Each shows what it will change and asks first. Stop the daemon before, and support the robot:
    a servo that is changed goes limp.
    """


@command.command()
@bus_options
def fix(config_file: Path | None, port: str | None, yes: bool) -> None:
    """Write the right EEPROM settings to each servo that has a wrong one."""
    from duckboard.bodies.bus.repair import plan_fix

    found = _mend(_port(config_file, port), plan_fix, yes, "has a wrong setting")
    if fault := found.missing_fault():
        raise fault


@command.command()
@click.argument("joint", type=Joint())
@bus_options
def adopt(joint: int, config_file: Path | None, port: str | None, yes: bool) -> None:
    """Make the one factory-fresh servo on the bus JOINT, such as left_knee."""
    from duckboard.bodies.bus.repair import plan_adoption

    _mend(_port(config_file, port), lambda found: plan_adoption(found, joint), yes, "is new")


@command.command()
@click.argument("joints", type=Joint(), nargs=-1)
@bus_options
def reboot(joints: tuple[int, ...], config_file: Path | None, port: str | None, yes: bool) -> None:
    """Clear a latched error, such as an overload, in JOINTS or in each servo that has one."""
    from duckboard.bodies.bus.repair import plan_reboot

    port = _port(config_file, port)
    found = _mend(port, lambda found: plan_reboot(found, joints), yes, "has a latched error")
    if not joints and (fault := found.missing_fault()):
        raise fault


def _port(config_file: Path | None, port: str | None) -> str:
    from duckboard.config.layers import read_config

    # A config that cannot be read might be the one that marks other servos.
    if config_file and not config_file.exists():
        raise click.BadParameter(f"{str(config_file)!r} does not exist", param_hint="--config")
    config = read_config(config_file)
    if config.upper_fault:
        raise config.upper_fault
    config.require_stock_bus()
    return config.settings.bus.port if port is None else port


def _mend(
    port: str, plan: Callable[["Survey"], list["Repair"]], yes: bool, trouble: str
) -> "Survey":
    from duckboard.bodies.bus.repair import carry_out
    from duckboard.bodies.bus.survey import open_port, search

    with open_port(port) as wire:
        found = search(wire)
        repairs = plan(found)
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
