"""Asks each device itself how it is. It writes no register, and moves nothing."""

import contextlib
import math
import struct
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from duckboard import robot
from duckboard.bodies.body import WrongSetting
from duckboard.bodies.bus import imu, xl330
from duckboard.bodies.bus.calibration import Calibration
from duckboard.bodies.bus.port import BusPort, ReplyFault, insist
from duckboard.bodies.bus.servo import Need
from duckboard.bodies.bus.survey import Survey, imu_fast_read_fault, search
from duckboard.config.settings import Settings
from duckboard.protocol.health import ImuHealth, ServoSetting
from duckboard.servos.judge import Condition
from duckboard.servos.links import LinkCounts

# So many that a sound bus does not lose more than its share by chance.
PINGS = 300
# The board's own rate is not known, and a faster reader would take it for frozen.
_IMU_PERIOD_S = 0.02
_PRESENT = struct.Struct("<i8xHB")  # position, voltage, temperature


class Inspection(Struct, frozen=True):
    survey: Survey
    condition: Condition
    gravity: Sequence[float]
    """Calibrated. Empty unless the IMU gave an orientation."""


def inspect(
    wire: BusPort,
    settings: Settings,
    calibration: Calibration,
    wait: Callable[[float], None],
    pings: int | None = None,
) -> Inspection:
    """`wait` sleeps for so many seconds, and may raise to end the work."""
    found = search(wire)
    in_reach = [servo.id for servo in found.servos.values() if servo.baud == xl330.BAUD]
    counts = LinkCounts(1)
    devices = [*in_reach, robot.IMU_ID] if found.imu else in_reach
    counts.count(wire, devices, pings or PINGS, lambda: wait(0))
    angles, volts, temperatures = {}, [], {}
    for servo_id in in_reach:
        with contextlib.suppress(ReplyFault):  # its lost replies are counted already
            data = wire.read_surely(servo_id, xl330.PRESENT_POSITION, _PRESENT.size)
            joint = robot.joint_name(servo_id)
            count, voltage, temperatures[joint] = _PRESENT.unpack(data)
            angles[joint] = count * xl330.RAD_PER_COUNT - math.pi - calibration.offsets_rad[joint]
            volts += [voltage * xl330.VOLTS_PER_COUNT] if voltage else []
    old_firmware = []
    if settings.bus.fast_sync_read:
        old_firmware = [found.firmware_fault(), imu_fast_read_fault(wire) if found.imu else None]
    imu_health, gravity = _sense(wire, settings, calibration, wait) if found.imu else (None, ())
    guard, servos = settings.bus.guard, found.servos.values()
    condition = Condition(
        missing=found.missing,
        garbled=found.garbled,
        fresh_baud=found.fresh.baud if found.fresh else None,
        searched=True,
        losses={each: (counts.lost[each], counts.asked[each]) for each in devices},
        wrong_settings=_told(found.differences(Need.BUS, guard)),
        motion_settings=_told(found.differences(Need.MOTION, guard)),
        protection_settings=_told(found.differences(Need.PROTECTION, guard)),
        models={servo.id: servo.model for servo in servos},
        errors={servo.id: servo.hardware_errors for servo in servos if servo.hardware_errors},
        old_firmware=list(filter(None, old_firmware)),
        knee_swap=found.swap_fault(),
        suspects=frozenset(each for pair in found.swapped_with_knees for each in pair),
        angles=angles,
        imu=imu_health,
        hottest=max(temperatures.items(), key=lambda each: each[1], default=None),
        volts=sum(volts) / len(volts) if volts else None,
    )
    return Inspection(found, condition, gravity)


def read_imu(wire: BusPort) -> bytes:
    """By a sync read, as robotd does: the board is not known to answer a plain one."""
    return insist(lambda: wire.sync_read([robot.IMU_ID], xl330.PRESENT_PWM, imu.BLOCK.size))


def _sense(
    wire: BusPort, settings: Settings, calibration: Calibration, wait: Callable[[float], None]
) -> tuple[ImuHealth | None, Sequence[float]]:
    tilt = calibration.imu_tilt_deg
    sensor = imu.Imu(settings.board.version, tilt.roll, tilt.pitch)
    try:
        for _ in range(2 * imu.READY_AFTER):
            values = sensor.decode(read_imu(wire))
            if sensor.ready and not sensor.consecutive_stale_blocks:
                break
            wait(_IMU_PERIOD_S)
    except ReplyFault:
        pass  # it then counts as giving no orientation
    health = ImuHealth(
        ready=sensor.ready,
        stale_blocks=sensor.stale_blocks,
        consecutive_stale_blocks=sensor.consecutive_stale_blocks,
    )
    return health, values[3:6] if sensor.ready else ()


def _told(settings: Sequence[WrongSetting]) -> list[ServoSetting]:
    return [ServoSetting(**structs.asdict(each)) for each in settings]
