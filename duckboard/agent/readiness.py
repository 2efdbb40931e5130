"""The one place that says why the robot may not be enabled. It refuses `init` too."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from duckboard import robot
from duckboard.agent.housekeeping import poweroff_command
from duckboard.agent.loop.servo_bus import bus_health
from duckboard.agent.loop.tick import Loop
from duckboard.control.stopping import LIES_DOWN
from duckboard.control.vitals import overheating
from duckboard.errors import Fault, Notice, RobotFault
from duckboard.protocol.health import Health
from duckboard.servos.findings import Places
from duckboard.servos.judge import Condition, judge
from duckboard.servos.record import how_to_clear, selftest_file


class ImuFrozen(RobotFault):
    code = "imu.frozen"


class ImuNotReady(RobotFault):
    code = "imu.not_ready"


class FailedSelftest(RobotFault):
    code = "selftest.failed"


def why_not_enable(loop: Loop, places: Places) -> Fault | Notice | None:
    """The first reason. A cause comes before what follows from it, as an offset before an angle."""
    on_record = _selftest(places.state_dir) if loop.motors.real else ()
    reason = next(chain(_power(loop), _link(loop), _servos(loop), on_record, _sensors(loop)), None)
    return places.complete_fault(reason) if isinstance(reason, Fault) else reason


def _power(loop: Loop) -> Iterator[Notice]:
    controller = loop.controller
    if controller.battery.empty and loop.settings.safety.battery_empty_shutdown:
        yield Notice("battery.empty", "the battery is empty: charge it")
    waiting = controller.commands.orders.copy()
    if any(order.event in LIES_DOWN for order in waiting) or controller.ending:
        yield Notice("robot.lying_down", "the robot is lying down: ask again when it has")
    # Servos would keep their torque with the board off, and nothing could cut it.
    if controller.shut_down and poweroff_command(loop.motors):
        yield Notice("robot.powering_off", "the robot has shut down: switch it off and on")


def _link(loop: Loop) -> Iterator[Fault | Notice]:
    """A simulator may start later. Real servos must never come alive long after the request."""
    motors = loop.motors
    if motors.real and not ((motors.linked and loop.controller.has_sensed) or motors.rebooting):
        yield motors.fault or Notice(
            "body.not_answered", "the servos have not answered yet: try again in a moment"
        )


def _servos(loop: Loop) -> Iterator[Fault | Notice]:
    motors = loop.motors
    if hot := overheating(motors.vitals, loop.settings.duckboard.guards.servo_rest_c):
        yield Notice("servo.hot", f"{hot}: let it cool")
    latched = motors.vitals.hardware_errors if motors.vitals else {}
    errors = {servo: names for servo, names in latched.items() if names != (robot.LOST_TORQUE,)}
    condition = Condition.reported(Health(healthy=True, bus=bus_health(motors)))
    for found in judge(replace(condition, errors=errors, missing=()), loop.settings):
        if found.unsafe or found.id == "hardware_error":
            fix = f"with the agent stopped, {found.repair}"
            if found.command[:1] == ("reboot",):
                fix += "; or leave the agent running, and run `duckboard rest`"
            told = (
                found.message
                if found.id == "hardware_error"
                else f"{found.message} ({found.evidence})"
            )
            yield RobotFault(told, expected=found.expected or "", found=found.evidence, fix=fix)


def _selftest(state_dir: Path) -> Iterator[Fault]:
    """A record that cannot be read refuses nothing, and `doctor` names it."""
    try:
        test = selftest_file(state_dir).read()
    except Fault:
        return
    if test and (unsafe := [each for each in test.findings if each.step and each.unsafe]):
        yield FailedSelftest(
            f"the last self-test failed: {'; '.join(each.message for each in unsafe)}",
            expected="a self-test with no fault that makes walking unsafe",
            found=f"{len(unsafe)} at {test.finished_at}",
            fix=how_to_clear(unsafe),
        )


def _sensors(loop: Loop) -> Iterator[Fault]:
    controller = loop.controller
    if not controller.has_sensed:
        return
    yield from controller.range_faults()
    # Without the IMU a seat cannot be told from a stance, and a ramp home would pull it over.
    sample = controller.frame.sample
    if sample.imu_frozen:
        yield ImuFrozen(
            "the IMU is frozen",
            expected="a new reading at nearly every tick",
            found=f"{sample.consecutive_stale_blocks} equal readings in a row",
            fix="switch the robot off and on; if it freezes again, replace the IMU board",
        )
    elif not sample.imu_ready:
        yield ImuNotReady(
            "the IMU gives no orientation yet",
            expected="an orientation within a second of the start",
            found="none",
            fix="try again in a moment; if this stays, switch the robot off and on",
        )
