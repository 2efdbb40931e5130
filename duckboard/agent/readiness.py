"""The one place that says why the robot may not be enabled. It refuses `init` too."""

from collections.abc import Iterator

from duckboard import robot
from duckboard.agent.housekeeping import poweroff_command
from duckboard.agent.loop.tick import Loop
from duckboard.control.stopping import LIES_DOWN
from duckboard.control.vitals import overheating
from duckboard.errors import Fault, Notice, RobotFault


class ImuFrozen(RobotFault):
    code = "imu.frozen"


class ImuNotReady(RobotFault):
    code = "imu.not_ready"


def why_not_enable(loop: Loop) -> Fault | Notice | None:
    """The first reason. A cause comes before what follows from it, as an offset before an angle."""
    checks = _power, _link, _servos, _sensors
    return next((reason for check in checks for reason in check(loop)), None)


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
    for setting in motors.wrong_settings:
        if setting.blocks_enable:
            yield RobotFault(
                str(setting),
                expected=str(setting.expected),
                found=str(setting.found),
                fix="stop the agent, and run `duckboard servo fix`",
            )
    for servo, errors in motors.vitals.hardware_errors.items() if motors.vitals else ():
        if errors != (robot.LOST_TORQUE,):
            yield RobotFault(
                f"{robot.device_name(servo)} has latched: {', '.join(errors)}",
                expected="no hardware error",
                found=", ".join(errors),
                fix="free the joint, and run `duckboard rest`; or stop the agent, and run "
                "`duckboard servo reboot`",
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
