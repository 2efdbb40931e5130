"""The agent's side of the servo bus: the body that its settings ask for, and its health."""

from pathlib import Path

from msgspec import structs

from duckboard import robot
from duckboard.agent.loop.motors import Motors
from duckboard.bodies.body import WrongSetting
from duckboard.bodies.bus.body import BusBody
from duckboard.bodies.bus.calibration import usable_calibration
from duckboard.bodies.bus.port import TIMEOUT_S
from duckboard.config.settings import Settings
from duckboard.errors import Notice
from duckboard.protocol.health import BusHealth, ServoIdentity, ServoSetting
from duckboard.servos.findings import Places


def bus_body(
    settings: Settings,
    state_dir: Path,
    timeout_s: float = TIMEOUT_S,
    config_file: Path | None = None,
) -> BusBody:
    calibration, fault = usable_calibration(state_dir)
    body = BusBody(
        settings.bus.port,
        fast_sync_read=settings.bus.fast_sync_read,
        board=settings.board.version,
        guard=settings.bus.guard,
        limit_pwm=settings.bus.battery_voltage_based_pwm_limit,
        calibration=calibration,
        timeout_s=timeout_s,
    )
    if fault:
        fix = Places(config_file, state_dir).complete(fault.fix)
        body.bus_status.warning = Notice("calibration", f"{fault}; no offsets are applied: {fix}")
    return body


def bus_health(motors: Motors) -> BusHealth:
    status = motors.bus_status
    missing = motors.fault.missing if motors.fault else ()
    servos = {str(i): ServoIdentity(**structs.asdict(each)) for i, each in status.servos.items()}
    return BusHealth(
        consecutive_errors=motors.consecutive_errors,
        startup_failures=motors.startup_failures,
        lost_reads=motors.lost_reads,
        missing=tuple(device for device in missing if device != robot.IMU_ID),
        wrong_settings=_told(
            tuple(each for each in motors.wrong_settings if each not in status.motion_settings)
        ),
        motion_settings=_told(status.motion_settings),
        protection_settings=_told(status.protection_settings),
        firmware=tuple(sorted({identity.firmware for identity in status.servos.values()})),
        servos=servos or None,
        read_errors={str(i): count for i, count in status.read_errors.items()} or None,
    )


def _told(settings: tuple[WrongSetting, ...]) -> tuple[ServoSetting, ...]:
    return tuple(ServoSetting(**structs.asdict(each)) for each in settings)
