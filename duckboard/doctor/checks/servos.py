"""Servos, IMU and battery, as the daemon's health reports them or as --bus finds them."""

from collections.abc import Iterator, Sequence

from duckboard import robot
from duckboard.bodies.bus.imu import FROZEN_AFTER
from duckboard.client.watch import tilt_degrees
from duckboard.doctor.catalog import NONE, STOPS
from duckboard.doctor.checks.registers import Readings, survey_bus
from duckboard.doctor.checks.upkeep import Upkeep
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, Result, finding
from duckboard.protocol.health import Health

BENCH_SUPPLY_VOLTS = 6.0  # the most that an XL330 is rated for; a pack cuts itself off near this
LOW_BATTERY_VOLTS = 6.9
MOST_TILT_DEGREES = 20  # as upright as a hand holds it
_CABLES = "check the cable into the first silent device of that chain"


def check(evidence: Evidence) -> Result:
    daemon = evidence.daemon
    upkeep = Upkeep(evidence)
    surveyed = survey_bus(evidence, upkeep) if evidence.request.bus else Readings()
    fake = daemon.agent.body == "fake"
    health = surveyed.health or (Health.read({}) if fake else daemon.health)
    gravity = surveyed.gravity
    if not surveyed.health and health.imu and health.imu.ready:
        gravity = daemon.state.safety.gravity
    findings = [
        *surveyed.findings,
        *_silence(evidence, health, surveyed.accounted_for),
        *_troubles(evidence, health),
        *_vitals(health, evidence.settings.duckboard.guards.servo_warn_c),
        *upkeep.findings(health),
    ]
    if evidence.request.strict and evidence.socket:
        findings += _gravity(gravity)
    if not health:
        why = "a fake body has none" if fake else "no daemon reports on them"
        why += "; --bus asks them" * (evidence.live and not (fake or evidence.request.bus))
        return Result(why + upkeep.summary, findings, skipped=True, facts=upkeep.facts)
    summary = _summary(health, surveyed, gravity) + upkeep.summary
    return Result(summary, findings, facts={"servos": surveyed.servos, **upkeep.facts})


def _summary(health: Health, surveyed: Readings, gravity: Sequence[float]) -> str:
    silent = len(health.bus.missing)
    parts = [f"{robot.JOINT_COUNT - silent} of {robot.JOINT_COUNT} answer"]
    if health.bus.startup_failures and not (silent or (health.imu and health.imu.missing)):
        parts = ["the bus is not up"]
    if firmware := sorted({servo["firmware"] for servo in surveyed.servos}):
        parts.append(f"firmware {'/'.join(map(str, firmware))}")
    if (motors := health.motors) and motors.hottest:
        parts.append(f"{motors.max_c:.0f} C at most")
    if battery := health.battery:
        parts.append(f"battery {battery.volts:.1f} V")
    if (tilt := tilt_degrees(gravity)) is not None:
        parts.append(f"tilt {tilt:.0f} deg")
    return ", ".join(parts)


def _silence(evidence: Evidence, health: Health, accounted_for: Sequence[int]) -> Iterator[Finding]:
    bus, imu = health.bus, health.imu
    missing, errors = bus.missing, bus.consecutive_errors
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
    if imu and imu.missing:
        message = f"no answer from {robot.device_name(robot.IMU_ID)}"
        fix = "check the IMU board's cable"
        yield finding("imu.missing", message, expected=everything, found="no IMU", fix=fix)
    if missing or (imu and imu.missing):
        return
    if bus.startup_failures and (fault := evidence.daemon.agent.body_fault):
        name = "servos.old_firmware" if fault.code == "body.old_firmware" else "servos.no_bus"
        yield finding(
            name, fault.message, expected=fault.expected, found=fault.found, fix=fault.fix
        )
    elif bus.startup_failures:
        yield finding(
            "servos.no_bus",
            "the daemon cannot bring the servo bus up",
            expected=everything,
            found=health.reason or f"{bus.startup_failures} failed attempts",
            fix="stop the daemon, and run `sudo duckboard doctor --bus`",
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
    elif imu and (stale := imu.consecutive_stale_blocks) >= FROZEN_AFTER:
        yield finding(
            "imu.frozen",
            "the IMU is frozen",
            expected="a new reading at nearly every tick",
            found=f"{stale} equal readings in a row",
            fix="switch the robot off and on; if it freezes again, replace the IMU board",
        )
    elif imu and not imu.ready:
        yield finding(
            "imu.not_ready",
            "the IMU gives no orientation yet",
            expected="an orientation within a second of the start",
            found="none",
            fix="run doctor again; if this stays, switch the robot off and on",
        )


def _troubles(evidence: Evidence, health: Health) -> Iterator[Finding]:
    if wrong := health.bus.wrong_settings:
        names = ", ".join(dict.fromkeys(robot.device_name(each.servo_id) for each in wrong))
        worst = max(wrong, key=lambda each: each.blocks_enable)
        fatal = worst.blocks_enable or any(each.register == "baud rate" for each in wrong)
        shutdowns = (each.servo_id for each in wrong if each.register == "shutdown")
        cut_by_a_full_battery = [f"{servo}: input voltage" for servo in shutdowns]

        def listed(key: str) -> str:
            return ", ".join(f"{e.register} {getattr(e, key)} in id {e.servo_id}" for e in wrong)

        yield finding(
            "servos.wrong_setting",
            f"wrong {worst.register} in {names}: {worst.consequence}",
            expected=listed("expected"),
            found=listed("found"),
            fix="support the robot, and write the right settings",
            command=evidence.servo_command("fix"),
            effect=STOPS if fatal else NONE,
            explains=("daemon.degraded", *cut_by_a_full_battery),
        )
    latched = health.motors.hardware_errors if health.motors else None
    for servo, errors in (latched or {}).items():
        joint = robot.JOINT_NAMES[robot.SERVO_IDS.index(int(servo))]
        if tuple(errors) == (robot.LOST_TORQUE,):
            yield _lost_torque(evidence, int(servo))
            continue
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


def _lost_torque(evidence: Evidence, servo: int) -> Finding:
    """It has latched nothing, so there is nothing for a reboot to clear."""
    return finding(
        "servos.hardware_error",
        f"{robot.device_name(servo)} has lost torque, as after a break in its power",
        expected="torque on, as the agent left it",
        found=robot.LOST_TORQUE,
        fix="check its cable and the battery's contacts; hold the robot upright, and enable it",
        command=evidence.client_command("enable"),
        effect=NONE if servo == robot.SERVO_IDS[robot.MOUTH] else STOPS,
    )


def _vitals(health: Health, hot_c: float) -> Iterator[Finding]:
    motors, volts = health.motors, health.battery.volts if health.battery else None
    if motors and motors.max_c >= hot_c:
        yield finding(
            "servos.hot",
            f"the {motors.hottest} servo is at {motors.max_c:.0f} C",
            expected=f"under {hot_c:g} C; it cuts its torque at 70",
            found=f"{motors.max_c:.0f} C",
            fix="let it rest, and check that the joint turns freely",
        )
    if volts is not None and volts < LOW_BATTERY_VOLTS:
        word = "empty" if round(volts, 2) <= robot.BATTERY_EMPTY_VOLTS else "low"
        bench = volts <= BENCH_SUPPLY_VOLTS
        yield finding(
            f"battery.{word}",
            f"the battery is {word}" + f", or this is a bench supply of {volts:.1f} V" * bench,
            expected=f"{LOW_BATTERY_VOLTS} to {robot.BATTERY_FULL_VOLTS} V",
            found=f"{volts:.2f} V",
            fix="charge the battery, or change it"
            + "; on a bench supply, set battery_empty_shutdown = false under [safety]" * bench,
        )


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
