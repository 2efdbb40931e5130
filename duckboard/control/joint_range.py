"""The one rule for a joint that reads an angle which it cannot reach."""

from collections.abc import Mapping

from duckboard import robot
from duckboard.errors import RobotFault
from duckboard.robot.links import JOINT_RANGES

# The ranges are the trained model's. A real robot at rest lies up to 0.2 rad outside them.
MARGIN_RAD = 0.3


class JointOutOfRange(RobotFault):
    code = "joint.out_of_range"


def range_faults(angles: Mapping[str, float]) -> list[RobotFault]:
    """One for each joint that reads far outside its range. `angles` are calibrated, by name."""
    faults: list[RobotFault] = []
    for name, servo_id, (low, high) in zip(
        robot.JOINT_NAMES, robot.SERVO_IDS, JOINT_RANGES, strict=True
    ):
        if (
            name in angles
            and (outside := max(low - angles[name], angles[name] - high)) > MARGIN_RAD
        ):
            faults.append(
                JointOutOfRange(
                    f"{robot.device_name(servo_id)} reads {angles[name]:.2f} rad, "
                    f"which is {outside:.2f} outside its range",
                    expected=f"{low:.2f} to {high:.2f} rad, give or take {MARGIN_RAD}",
                    found=f"{angles[name]:.2f} rad",
                    fix="with torque off, put the joint in its home position; if it still reads "
                    "far off, fit its horn again at the right angle, or check the servo's id",
                )
            )
    return faults
