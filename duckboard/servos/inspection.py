"""The steps that move nothing: lost replies, and each servo's settings."""

from collections.abc import Iterator
from functools import partial

from duckboard import robot
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.links import DEVICES, LinkCounts, bad_links
from duckboard.bodies.bus.port import read_servo
from duckboard.bodies.bus.servo import Need, Servo
from duckboard.bodies.bus.survey import Survey, imu_fast_read_fault
from duckboard.config.impact_guard import impact_guard
from duckboard.servos.bench import Bench
from duckboard.servos.results import FAILED, WARNING, Finding, finding

PINGS = 300
_FIX = "run `duckboard servo fix`"


def count_losses(bench: Bench) -> LinkCounts:
    counts = LinkCounts(PINGS)
    counts.count(bench.wire, DEVICES, PINGS, bench.check_stop)
    return counts


def link_findings(counts: LinkCounts, most_percent: float) -> Iterator[Finding]:
    if counts.lost == counts.asked:
        repair = "check the battery, the power switch and the cable from the board"
        yield finding("unpowered", None, "nothing answers on the bus", "no reply", repair)
        return
    for link in bad_links(counts.percent(), most_percent):
        lost, asked = counts.lost[link.device_id], counts.asked[link.device_id]
        evidence = f"{lost} of {asked} replies were lost"
        if link.behind:
            evidence += f", and some of {len(link.behind)} more behind it"
        if lost == asked:
            repair = f"check {link.part}; `duckboard servo scan` finds another id or baud rate"
            yield finding("silent", link.device_id, "does not answer", evidence, repair)
        else:
            repair = f"reseat or replace {link.part}; wiggle it under `duckboard servo watch`"
            yield finding("loses_replies", link.device_id, "loses replies", evidence, repair)


def read_servos(bench: Bench, device_ids: list[int]) -> Survey:
    servo_ids = [each for each in device_ids if each != robot.IMU_ID]
    servos = {each: bench.insist(partial(read_servo, bench.wire, each)) for each in servo_ids}
    return Survey(servos, robot.IMU_ID in device_ids)


def fast_read_findings(bench: Bench, found: Survey) -> Iterator[Finding]:
    if not bench.settings.bus.fast_sync_read:
        return
    if fault := found.firmware_fault():
        yield finding("old_firmware", None, "a servo has no fast sync read", fault.found, fault.fix)
    if found.imu and (fault := imu_fast_read_fault(bench.wire)):
        yield finding("old_firmware", robot.IMU_ID, "has no fast sync read", fault.found, fault.fix)


def setting_findings(bench: Bench, servo: Servo, swapped: bool) -> Iterator[Finding]:
    """A swapped servo's homing offset is right for the joint that it is in."""
    if errors := " and ".join(servo.hardware_errors):
        repair = "let it cool, free the joint, and run `duckboard servo reboot`"
        yield finding("hardware_error", servo.id, "has latched an error", errors, repair)
    guard = impact_guard(bench.settings.bus)
    for need in Need:
        wrong = [
            each
            for each in servo.differences(need, guard)
            if not (swapped and need is Need.BUS and each.blocks_enable)
        ]
        if not wrong:
            continue
        evidence = ", ".join(f"{e.register} is {e.found}, not {e.expected}" for e in wrong)
        if need is Need.MOTION and servo.table[xl330.DRIVE_MODE] & xl330.REVERSE_BIT:
            yield finding("reversed", servo.id, "is reversed", evidence, _FIX)
        else:
            what = f"has a wrong {wrong[0].register}: {wrong[0].consequence}"
            severity = WARNING if need is Need.PROTECTION else FAILED
            yield finding("wrong_setting", servo.id, what, evidence, _FIX, severity)


def safe_to_power(found: Survey) -> list[int]:
    """Those that will go where they are told, and take no other servo with them."""
    shadowed = {servo.table[xl330.SECONDARY_ID] for servo in found.servos.values()}
    return [
        servo.id
        for servo in found.servos.values()
        if not (servo.id in shadowed or servo.hardware_errors or servo.differences(Need.MOTION))
        and not any(each.blocks_enable for each in servo.wrong_settings)
    ]
