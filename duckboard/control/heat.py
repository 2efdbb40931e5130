"""The hottest servo. Each cuts its own torque at 70 °C, and the robot would then fall."""

from duckboard import robot
from duckboard.bodies.body import Vitals

CUT_OFF_C = 70


def overheating(vitals: Vitals | None, limit_c: float) -> str | None:
    """Names the hottest servo, if it has reached the limit."""
    if not vitals or not vitals.temps_c:
        return None
    celsius, servo_id = max(zip(vitals.temps_c, robot.SERVO_IDS, strict=True))
    if celsius >= limit_c:
        return f"{robot.device_name(servo_id)} is at {celsius:.0f} C, and cuts out at {CUT_OFF_C}"
    return None
