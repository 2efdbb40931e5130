"""Servos, IMU and battery, as the daemon's health reports them or as --bus finds them."""

import math
from collections.abc import Iterator, Sequence

from duckboard import robot
from duckboard.bodies.bus.imu import FROZEN_AFTER
from duckboard.diagnostics.catalog import NONE, STOPS
from duckboard.diagnostics.checks.registers import Readings, survey_bus
from duckboard.diagnostics.evidence import Evidence
from duckboard.diagnostics.findings import Finding, Result, finding
from duckboard.protocol.jsonrpc import Json

HOT_SERVO_C = 65  # an XL330 cuts its torque at 70
LOW_BATTERY_VOLTS = 6.9
MOST_TILT_DEGREES = 20  # as upright as a hand holds it
_CABLES = "check the cable into the first silent device of that chain"


def check(evidence: Evidence) -> Result:
    daemon = evidence.daemon
    surveyed = survey_bus(evidence) if evidence.request.bus else Readings()
    fake = daemon.agent.get("body") == "fake"
    health = surveyed.health or ({} if fake else daemon.health)
    gravity = surveyed.gravity
    if not surveyed.health and (health.get("imu") or {}).get("ready"):
        gravity = (daemon.state.get("safety") or {}).get("gravity")
    findings = [
        *surveyed.findings,
        *_silence(evidence, health, surveyed.accounted_for),
        *_troubles(evidence, health),
        *_vitals(health),
    ]
    if evidence.request.strict and evidence.socket:
        findings += _gravity(gravity)
    if not health:
        why = "a fake body has none" if fake else "no daemon reports on them"
        why += "; --bus asks them" * (evidence.live and not (fake or evidence.request.bus))
        return Result(why, findings, skipped=True)
    return Result(_summary(health, surveyed, gravity), findings, facts={"servos": surveyed.servos})


def _summary(health: Json, surveyed: Readings, gravity: Sequence[float] | None) -> str:
    bus = health.get("bus") or {}
    silent = len(bus.get("missing", ()))
    parts = [f"{robot.JOINT_COUNT - silent} of {robot.JOINT_COUNT} answer"]
    if bus.get("startup_failures") and not (silent or (health.get("imu") or {}).get("missing")):
        parts = ["the bus is not up"]
    if firmware := sorted({servo["firmware"] for servo in surveyed.servos}):
        parts.append(f"firmware {'/'.join(map(str, firmware))}")
    if "max_c" in (motors := health.get("motors") or {}):
        parts.append(f"{motors['max_c']:.0f} C at most")
    if battery := health.get("battery"):
        parts.append(f"battery {battery['volts']:.1f} V")
    if (tilt := _tilt_degrees(gravity)) is not None:
        parts.append(f"tilt {tilt:.0f} deg")
    return ", ".join(parts)


def _silence(evidence: Evidence, health: Json, accounted_for: Sequence[int]) -> Iterator[Finding]:
    bus, imu = health.get("bus") or {}, health.get("imu") or {}
    missing, errors = bus.get("missing", []), bus.get("consecutive_errors", 0)
    everything = f"{robot.JOINT_COUNT} servos and the IMU"
    if len(missing) == robot.JOINT_COUNT:
        yield finding(
            "servos.unpowered",
            "no servo answers, so they probably have no power",
            expected=everything,
            found="no servo",
            fix="check the battery, the power switch and the cable from the board to the servos",
        )
        return
    if names := ", ".join(robot.device_name(i) for i in missing if i not in accounted_for):
        new = "; if it is a new servo, stop the daemon and run doctor --bus" * bool(
            evidence.daemon.name
        )
        yield finding(
            "servos.missing",
            f"no answer from {names}",
            expected=everything,
            found=f"{robot.JOINT_COUNT - len(missing)} servos",
            fix=f"{_CABLES}{new}",
        )
    if imu.get("missing"):
        message = f"no answer from {robot.device_name(robot.IMU_ID)}"
        fix = "check the IMU board's cable"
        yield finding("imu.missing", message, expected=everything, found="no IMU", fix=fix)
    if missing or imu.get("missing"):
        return
    if bus.get("startup_failures"):
        fault = evidence.daemon.agent.get("body_fault") or {
            "message": "the daemon cannot bring the servo bus up",
            "expected": everything,
            "found": health.get("reason") or f"{bus['startup_failures']} failed attempts",
            "fix": "stop the daemon, and run `sudo duckboard doctor --bus`",
        }
        yield finding(
            "servos.old_firmware" if "firmware" in fault["expected"] else "servos.no_bus",
            fault["message"],
            **{key: fault[key] for key in ("expected", "found", "fix")},
        )
    elif errors >= evidence.settings.update_gate.max_consecutive_errors:
        yield finding(
            "servos.read_errors",
            f"the last {errors} reads of the servos failed",
            expected="a few failed reads a minute, and none in a row",
            found=f"{errors} in a row",
            fix="check the power and the cables; with the daemon stopped, doctor --bus names "
            "a silent servo or an old firmware",
        )
    elif (stale := imu.get("consecutive_stale_blocks", 0)) >= FROZEN_AFTER:
        yield finding(
            "imu.frozen",
            "the IMU is frozen",
            expected="a new reading at nearly every tick",
            found=f"{stale} equal readings in a row",
            fix="switch the robot off and on; if it freezes again, replace the IMU board",
        )
    elif imu and not imu.get("ready"):
        yield finding(
            "imu.not_ready",
            "the IMU gives no orientation yet",
            expected="an orientation within a second of the start",
            found="none",
            fix="run doctor again; if this stays, switch the robot off and on",
        )


def _troubles(evidence: Evidence, health: Json) -> Iterator[Finding]:
    if wrong := (health.get("bus") or {}).get("wrong_settings"):
        names = ", ".join(dict.fromkeys(robot.device_name(each["servo_id"]) for each in wrong))
        worst = max(wrong, key=lambda each: each["blocks_enable"])
        fatal = worst["blocks_enable"] or any(each["register"] == "baud rate" for each in wrong)
        shutdowns = (each["servo_id"] for each in wrong if each["register"] == "shutdown")
        cut_by_a_full_battery = [f"{servo}: input voltage" for servo in shutdowns]

        def listed(key: str) -> str:
            return ", ".join(f"{e['register']} {e[key]} in id {e['servo_id']}" for e in wrong)

        yield finding(
            "servos.wrong_setting",
            f"wrong {worst['register']} in {names}: {worst['consequence']}",
            expected=listed("expected"),
            found=listed("found"),
            fix="support the robot, and write the right settings",
            command=evidence.servo_command("fix"),
            effect=STOPS if fatal else NONE,
            explains=("daemon.degraded", *cut_by_a_full_battery),
        )
    for servo, errors in (health.get("motors") or {}).get("hardware_errors", {}).items():
        joint = robot.JOINT_NAMES[robot.SERVO_IDS.index(int(servo))]
        yield finding(
            "servos.hardware_error",
            f"{robot.device_name(int(servo))} has cut its torque: {', '.join(errors)}",
            expected="no hardware error",
            found=", ".join(errors),
            fix="free the joint, check its cable and let it cool; support the robot, and reboot it",
            command=evidence.servo_command("reboot", joint),
            subject=f"{servo}: {', '.join(errors)}",
            effect=NONE if joint == "mouth" else STOPS,
        )


def _vitals(health: Json) -> Iterator[Finding]:
    motors, volts = health.get("motors") or {}, (health.get("battery") or {}).get("volts")
    if motors.get("max_c", 0) >= HOT_SERVO_C:
        yield finding(
            "servos.hot",
            f"the {motors['hottest']} servo is at {motors['max_c']:.0f} C",
            expected=f"under {HOT_SERVO_C} C",
            found=f"{motors['max_c']:.0f} C",
            fix="let it rest, and check that the joint turns freely",
        )
    if volts is not None and volts < LOW_BATTERY_VOLTS:
        word = "empty" if round(volts, 2) <= robot.BATTERY_EMPTY_VOLTS else "low"
        yield finding(
            f"battery.{word}",
            f"the battery is {word}",
            expected=f"{LOW_BATTERY_VOLTS} to {robot.BATTERY_FULL_VOLTS} V",
            found=f"{volts:.2f} V",
            fix="charge the battery, or change it",
        )


def _gravity(gravity: Sequence[float] | None) -> Iterator[Finding]:
    expected = f"gravity within {MOST_TILT_DEGREES} degrees of (0, 0, -1)"
    tilt = _tilt_degrees(gravity)
    if gravity is None or tilt is None:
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
            fix="hold the robot upright; if it is, correct `version` under [board] (zero3 or "
            "beta), or the way the IMU board is fitted",
        )


def _tilt_degrees(gravity: Sequence[float | None] | None) -> float | None:
    """A sensor's NaN arrives as null."""
    match gravity:
        case [int() | float() as x, int() | float() as y, int() | float() as z] if x or y or z:
            return math.degrees(math.atan2(math.hypot(x, y), -z))
    return None
