"""Servos, IMU and battery, as the daemon's health reports them or as --bus finds them."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.bus.calibration import Calibration, read_calibration
from duckboard.client.watch import tilt_degrees
from duckboard.config.layers import Config
from duckboard.doctor.catalog import CATALOG, NONE, STOPS, WARNING
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, Result, finding, from_fault
from duckboard.errors import ConfigFault, Fault
from duckboard.protocol.health import Health
from duckboard.protocol.jsonrpc import Json
from duckboard.servos.findings import ServoFinding
from duckboard.servos.judge import Condition, judge
from duckboard.servos.record import Selftest, how_to_clear, selftest_file

if TYPE_CHECKING:
    from duckboard.servos.inspection import Inspection

MOST_TILT_DEGREES = 20  # as upright as a hand holds it
_EVERYTHING = f"{robot.JOINT_COUNT} servos and the IMU"
_MENDED_BY_FIX = "an error that a wrong setting causes"


def check(evidence: Evidence) -> Result:
    daemon, findings = evidence.daemon, []
    state_dir = evidence.root.locate(evidence.state_dir.absolute())
    calibration = test = inspected = condition = None
    try:
        calibration = read_calibration(state_dir)
    except Fault as fault:
        findings.append(from_fault("calibration.unusable", fault))
    try:
        test = selftest_file(state_dir).read()
    except Fault as fault:
        findings.append(from_fault("selftest.unreadable", fault))
    if evidence.request.bus and (refusal := _refusal(evidence)):
        findings.append(refusal)
    elif evidence.request.bus:
        try:
            inspected = _inspect(evidence, calibration or Calibration())
        except Fault as fault:
            findings.append(from_fault("servos.no_bus", fault))
    gravity: Sequence[float] = ()
    if inspected:
        condition, gravity = inspected.condition, inspected.gravity
    elif daemon.health and daemon.agent.body != "fake":
        condition = Condition.reported(daemon.health)
        if condition.imu and condition.imu.ready:
            gravity = daemon.state.safety.gravity
        outage = None if condition.missing else _outage(evidence, daemon.health)
        findings += [outage] if outage else []
        if outage or condition.missing:  # a daemon reads the IMU together with the servos
            condition = replace(condition, imu=None)
    if condition:
        findings += _as_doctors(evidence, judge(condition, evidence.settings))
    if test and not test.ok:
        findings.append(_failed(test))
    if evidence.request.strict and evidence.socket:
        findings += _gravity(gravity)
    findings = [replace(each, fix=evidence.places.complete(each.fix)) for each in findings]
    facts = {
        "selftest": test and {"schema_version": 1, **msgspec.to_builtins(test)},
        "calibration": msgspec.to_builtins(calibration),
        "servos": _servo_rows(inspected) if inspected else [],
    }
    parts = [_summary(evidence, condition, inspected, gravity)]
    parts += ["calibrated"] if calibration else []
    if test:
        parts.append(f"self-test {'passed' if test.ok else 'failed'} {test.finished_at[:10]}")
    return Result("; ".join(parts), findings, skipped=not condition, facts=facts)


def _inspect(evidence: Evidence, calibration: Calibration) -> "Inspection":
    # These need numpy, which the rest of doctor does without.
    from duckboard.bodies.bus.survey import open_port
    from duckboard.servos.inspection import inspect

    with open_port(evidence.settings.bus.port) as wire:
        return inspect(wire, evidence.settings, calibration, time.sleep)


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


def _as_doctors(evidence: Evidence, found: Iterable[ServoFinding]) -> Iterator[Finding]:
    """What one command mends in several servos is one finding."""
    groups: dict[tuple[str, tuple[str, ...]], list[ServoFinding]] = {}
    for each in found:
        groups.setdefault((each.code or each.id, each.command), []).append(each)
    for (code, command), alike in groups.items():
        first, *others = sorted(alike, key=lambda each: not each.unsafe)
        message = first.message
        if joints := [each.joint for each in others if each.joint]:
            every = len(alike) == robot.JOINT_COUNT
            message += f"; also in {'every other servo' if every else ', '.join(joints)}"
        fields: dict[str, Any] = {"effect": STOPS if first.unsafe else NONE}
        if not first.failed and code == "servos.wrong_model":
            fields |= {"severity": WARNING, "explains": ()}
        elif code == "servos.wrong_setting":
            fields["explains"] = (*CATALOG[code].explains, _MENDED_BY_FIX)
        elif code == "servos.hardware_error" and command == ("fix",):
            fields["subject"] = _MENDED_BY_FIX
        run = evidence.servo_command(*command) if command else None
        if code == "servos.hardware_error" and not command:
            run = evidence.client_command("enable")
        yield finding(
            code,
            message,
            expected=_joined(each.expected or "" for each in alike),
            found=_joined(each.evidence for each in alike),
            fix=_joined(each.repair for each in alike),
            command=run,
            **fields,
        )


def _joined(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))


def _failed(test: Selftest) -> Finding:
    failed = [each for each in test.findings if each.failed]
    return finding(
        "selftest.failed",
        f"the last self-test failed: {_joined(each.message for each in failed)}",
        expected="a self-test with no fault",
        found=f"{len(failed)} at {test.finished_at}",
        fix=how_to_clear(failed),
    )


def _outage(evidence: Evidence, health: Health) -> Finding | None:
    """Why a daemon has no readings, though it misses no device."""
    bus = health.bus
    if bus.startup_failures and (fault := evidence.daemon.agent.body_fault):
        name = "servos.old_firmware" if fault.code == "body.old_firmware" else "servos.no_bus"
        return finding(
            name, fault.message, expected=fault.expected, found=fault.found, fix=fault.fix
        )
    if bus.startup_failures:
        return finding(
            "servos.no_bus",
            "the daemon cannot bring the servo bus up",
            expected=_EVERYTHING,
            found=health.reason or f"{bus.startup_failures} failed attempts",
            fix="stop the daemon, and run `sudo duckboard doctor --bus`",
        )
    if (errors := bus.consecutive_errors) >= evidence.settings.update_gate.max_consecutive_errors:
        return finding(
            "servos.read_errors",
            f"the last {errors} reads of the servos failed",
            expected="a few failed reads a minute, and none in a row",
            found=f"{errors} in a row",
            fix="check the power and the cables; with the daemon stopped, `duckboard doctor --bus` "
            "names a silent servo or an old firmware",
        )
    return None


def _summary(
    evidence: Evidence,
    condition: Condition | None,
    inspected: "Inspection | None",
    gravity: Sequence[float],
) -> str:
    if evidence.daemon.agent.body == "fake" and not condition:
        return "a fake body has none"
    if not condition:
        may_ask = evidence.live and not evidence.request.bus
        return "no daemon reports on them" + ("; --bus asks them" if may_ask else "")
    answering = len(set(robot.SERVO_IDS) - set(condition.missing))
    parts = [f"{answering} of {robot.JOINT_COUNT} answer"]
    if not inspected and evidence.daemon.health.bus.startup_failures and not condition.missing:
        parts = ["the bus is not up"]
    if inspected and (versions := {each.firmware for each in inspected.survey.servos.values()}):
        parts.append(f"firmware {'/'.join(map(str, sorted(versions)))}")
    if condition.hottest:
        parts.append(f"{condition.hottest[1]:.0f} C at most")
    if condition.volts is not None:
        parts.append(f"battery {condition.volts:.1f} V")
    if (tilt := tilt_degrees(gravity)) is not None:
        parts.append(f"tilt {tilt:.0f} deg")
    return ", ".join(parts)


def _servo_rows(inspected: "Inspection") -> list[Json]:
    return [
        {
            "id": servo.id,
            "joint": robot.joint_name(servo.id),
            "model": servo.model,
            "firmware": servo.firmware,
            "wrong_settings": [setting.register for setting in servo.wrong_settings],
            "hardware_errors": list(servo.hardware_errors),
        }
        for servo in inspected.survey.servos.values()
    ]


def _gravity(gravity: Sequence[float]) -> Iterator[Finding]:
    expected = f"gravity within {MOST_TILT_DEGREES} degrees of (0, 0, -1)"
    tilt = tilt_degrees(gravity)
    if tilt is None:
        yield finding(
            "robot.gravity_unknown",
            "gravity could not be measured, which --strict needs",
            expected=expected,
            found="no reading from a real IMU",
            fix="run the daemon on the servo bus; or stop it, and add --bus",
        )
    elif tilt > MOST_TILT_DEGREES:
        yield finding(
            "robot.gravity",
            f"the IMU reads a tilt of {tilt:.0f} degrees",
            expected=expected,
            found=f"({', '.join(f'{part:.2f}' for part in gravity)})",
            fix="hold the robot upright; if it is, correct `version` under [board] (one of "
            f"{', '.join(robot.BOARDS)}), or the way the IMU board is fitted",
        )
