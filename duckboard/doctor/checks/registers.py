"""--bus: asks each servo itself, writes no register, and tells the result as health would."""

import contextlib
import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from duckboard import robot
from duckboard.bodies.bus.calibration import Calibration, Tilt
from duckboard.config.impact_guard import impact_guard
from duckboard.config.layers import Config
from duckboard.config.settings import Settings
from duckboard.doctor.checks.upkeep import Upkeep
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, finding, from_fault
from duckboard.errors import ConfigFault, Fault
from duckboard.protocol.health import Health
from duckboard.protocol.jsonrpc import Json

if TYPE_CHECKING:
    from duckboard.bodies.bus.port import BusPort
    from duckboard.bodies.bus.survey import Survey

_SUPPLY = struct.Struct("<HB")
_PINGS = 100
# Of so few pings, a sound bus may lose two.
_CHANCE_PERCENT = 2


@dataclass
class Readings:
    health: Health = field(default_factory=lambda: Health.read({}))
    gravity: Sequence[float] = ()
    servos: list[Json] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    accounted_for: Sequence[int] = ()
    """Silent ids that one of `findings` explains."""


def survey_bus(evidence: Evidence, upkeep: Upkeep) -> Readings:
    if refusal := _refusal(evidence):
        return Readings(findings=[refusal])
    # These need numpy, which the rest of doctor does without.
    from duckboard.bodies.bus.survey import open_port, search

    try:
        with open_port(evidence.settings.bus.port) as wire:
            found = search(wire)
            readings = _readings(evidence, found)
            readings.findings += _link_findings(evidence, upkeep, wire, found)
            _sense(wire, found, evidence.settings, upkeep.calibration or Calibration(), readings)
    except Fault as fault:
        return Readings(findings=[from_fault("servos.no_bus", fault)])
    return readings


def _refusal(evidence: Evidence) -> Finding | None:
    """A daemon lets go of the port between two attempts, so a free port proves nothing."""
    daemon, config = evidence.daemon, evidence.config.result()
    unreached = daemon.fault and not daemon.nobody_listens
    command = None
    if not evidence.live:
        found, fix = "a card, which has no bus", "run doctor --bus on the robot"
    elif unreached or (daemon.name and daemon.has_real_body):
        found = f"a daemon runs on {evidence.socket}"
        fix = "stop it, which leaves torque as it is, and run doctor --bus again"
        command = f"sudo systemctl stop {evidence.driver or 'duckboard'}"
    elif not _is_for_stock_servos(evidence, config):
        found, fix = "a config that is unread, or marks other servos", "mend the config first"
    else:
        return None
    return finding(
        "servos.not_surveyed",
        "--bus did not open the port",
        expected="stock servos, on a port that no daemon uses",
        found=found,
        fix=fix,
        command=command,
    )


def _is_for_stock_servos(evidence: Evidence, config: Config | ConfigFault) -> bool:
    misnamed = evidence.config_file and not os.path.exists(evidence.config_file)
    if misnamed or isinstance(config, ConfigFault) or config.upper_fault:
        return False
    with contextlib.suppress(ConfigFault):
        config.require_stock_bus()
        return True
    return False


def _readings(evidence: Evidence, found: "Survey") -> Readings:
    missing = [servo_id for servo_id in found.missing if servo_id != robot.IMU_ID]
    readings = Readings()
    readings.servos = [
        {
            "id": servo.id,
            "joint": _joint(servo.id),
            "firmware": servo.firmware,
            "wrong_settings": [setting.register for setting in servo.wrong_settings],
            "hardware_errors": list(servo.hardware_errors),
        }
        for servo in found.servos.values()
    ]
    if evidence.settings.bus.fast_sync_read and (fault := found.firmware_fault()):
        message = f"{fault.found}, too old for a fast sync read"
        readings.findings.append(from_fault("servos.old_firmware", fault, message))
    if found.fresh:
        alone = len(missing) == 1
        readings.accounted_for = missing if alone else ()
        place = f", in place of {robot.device_name(missing[0])}" if alone else ""
        readings.findings.append(
            finding(
                "servos.factory_fresh",
                f"a factory-fresh servo is on the bus{place}",
                expected=f"id {' or '.join(map(str, missing))}, at 1,000,000 baud",
                found=f"id {found.fresh.id}, at {found.fresh.baud:,} baud",
                fix="give it its joint's id and settings",
                command=evidence.servo_command("adopt", _joint(missing[0]) if alone else "JOINT"),
            )
        )
    return readings


def _link_findings(
    evidence: Evidence, upkeep: Upkeep, wire: "BusPort", found: "Survey"
) -> Iterator[Finding]:
    from duckboard.bodies.bus import xl330
    from duckboard.bodies.bus.links import LinkCounts, bad_links
    from duckboard.bodies.bus.survey import imu_fast_read_fault

    if fault := found.swap_fault():
        yield from_fault("servos.swapped", fault)
    if found.imu and evidence.settings.bus.fast_sync_read and (fault := imu_fast_read_fault(wire)):
        yield from_fault("servos.old_firmware", fault)
    counts = LinkCounts(_PINGS)
    present = [servo.id for servo in found.servos.values() if servo.baud == xl330.BAUD]
    counts.count(wire, present + [robot.IMU_ID] * found.imu, _PINGS)
    most_percent = max(evidence.settings.duckboard.selftest.max_loss_percent, _CHANCE_PERCENT)
    for link in bad_links(counts.percent(), most_percent):
        device_id = link.device_id
        yield upkeep.loses_replies(device_id, counts.lost[device_id], counts.asked[device_id])


def _sense(
    wire: "BusPort",
    found: "Survey",
    settings: Settings,
    calibration: Calibration,
    readings: Readings,
) -> None:
    from duckboard.bodies.bus import xl330
    from duckboard.bodies.bus.port import ReplyFault
    from duckboard.bodies.bus.servo import Need

    motors: Json = {}
    if errors := {
        str(s.id): [*s.hardware_errors] for s in found.servos.values() if s.hardware_errors
    }:
        motors = {"hardware_errors": errors}
    battery, imu_state = None, None if found.imu else {"missing": True}
    supplies = {}
    for servo in found.servos.values():
        if servo.baud == xl330.BAUD:
            with contextlib.suppress(ReplyFault):
                supply = wire.read(servo.id, xl330.INPUT_VOLTAGE, _SUPPLY.size)
                supplies[servo.id] = _SUPPLY.unpack(supply)
    if counts := [count for count, _ in supplies.values() if count]:
        hottest = max(supplies, key=lambda servo_id: supplies[servo_id][1])
        motors |= {"hottest": _joint(hottest), "max_c": supplies[hottest][1]}
        battery = {"volts": sum(counts) / len(counts) * xl330.VOLTS_PER_COUNT}
    if not found.missing:
        readings.gravity = _gravity(wire, settings.board.version, calibration.imu_tilt_deg)
        imu_state = {"ready": bool(len(readings.gravity))}
    guard = impact_guard(settings.bus)
    bus = {
        "missing": [servo_id for servo_id in found.missing if servo_id != robot.IMU_ID],
        "wrong_settings": [vars(setting) for setting in found.wrong_settings],
        "motion_settings": list(map(vars, found.differences(Need.MOTION, guard))),
        "protection_settings": list(map(vars, found.differences(Need.PROTECTION, guard))),
    }
    readings.health = Health.read(
        {"bus": bus, "imu": imu_state, "motors": motors, "battery": battery}
    )


def _gravity(wire: "BusPort", board: str, tilt: Tilt) -> Sequence[float]:
    from duckboard.bodies.bus import imu, xl330
    from duckboard.bodies.bus.port import ReplyFault

    sensor = imu.Imu(board, tilt.roll, tilt.pitch)
    for _ in range(2 * imu.READY_AFTER):  # a healthy bus loses a packet now and then
        with contextlib.suppress(ReplyFault):
            values = sensor.decode(
                wire.sync_read([robot.IMU_ID], xl330.PRESENT_PWM, imu.BLOCK.size)
            )
            if sensor.ready:
                return values[3:6]
    return ()


def _joint(servo_id: int) -> str:
    return robot.JOINT_NAMES[robot.SERVO_IDS.index(servo_id)]
