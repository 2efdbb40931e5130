"""The one verdict on what the servos show at rest, for `doctor`, `selftest` and the agent.

It needs no numpy, so that `doctor` works where that is broken.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from msgspec import Struct

from duckboard import robot
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.imu import FROZEN_AFTER
from duckboard.config.settings import Settings
from duckboard.control.joint_range import range_faults
from duckboard.errors import Fault
from duckboard.protocol.health import Health, ImuHealth, ServoSetting
from duckboard.servos.findings import FAILED, WARNING, ServoFinding, carries_weight, finding
from duckboard.servos.links import CHAINS, DEVICES, BadLink, bad_links

T = TypeVar("T")

BENCH_SUPPLY_VOLTS = 6.0  # the most that an XL330 is rated for; a pack cuts itself off near this
LOW_BATTERY_VOLTS = 6.9
# A sound robot loses several reads a minute, so the agent's count means nothing under this.
_LEAST_LOST_READS = 10
_EVERYTHING = f"{robot.JOINT_COUNT} servos and the IMU"
_FIX = "support the robot, and run `duckboard servo fix`"
_CAUSES = {
    xl330.INPUT_VOLTAGE_ERROR: "check the battery and its contacts",
    xl330.OVERHEATING_ERROR: "let it cool, and check that the joint turns freely",
    xl330.OVERLOAD_ERROR: "free the joint and let it cool",
}


class Condition(Struct, frozen=True, kw_only=True):
    """What is known of the bus, from a look at it or from a daemon. What is unknown is empty."""

    missing: tuple[int, ...] = ()
    garbled: tuple[int, ...] = ()
    """Missing ids from which something came, but nothing valid."""
    fresh_baud: int | None = None
    """Of a servo that still has the factory's id."""
    searched: bool = False
    """Whether the missing ones were looked for at other baud rates."""
    losses: Mapping[int, tuple[int, int]] = {}
    """How many replies each device lost, and of how many."""
    wrong_settings: Sequence[ServoSetting] = ()
    motion_settings: Sequence[ServoSetting] = ()
    protection_settings: Sequence[ServoSetting] = ()
    models: Mapping[int, int] = {}
    errors: Mapping[int, Sequence[str]] = {}
    old_firmware: Sequence[Fault] = ()
    knee_swap: Fault | None = None
    suspects: frozenset[int] = frozenset()
    """The ids that `knee_swap` is about."""
    misplaced: frozenset[int] = frozenset()
    """Ids that a hand has shown to be in another joint."""
    angles: Mapping[str, float] = {}
    imu: ImuHealth | None = None
    hottest: tuple[str, float] | None = None
    volts: float | None = None

    @classmethod
    def reported(cls, health: Health) -> Self:
        bus, imu, motors = health.bus, health.imu, health.motors
        ticks = health.control_loop.ticks if health.control_loop else 0
        lost = _by_id(bus.read_errors, DEVICES)
        return cls(
            missing=(*bus.missing, robot.IMU_ID) if imu and imu.missing else tuple(bus.missing),
            losses={i: (n, max(n, ticks)) for i, n in lost.items() if n > _LEAST_LOST_READS},
            wrong_settings=bus.wrong_settings,
            motion_settings=bus.motion_settings,
            protection_settings=bus.protection_settings,
            models={i: each.model for i, each in _by_id(bus.servos, robot.SERVO_IDS).items()},
            errors=_by_id(motors.hardware_errors if motors else None, robot.SERVO_IDS),
            imu=imu,
            hottest=(motors.hottest, motors.max_c) if motors and motors.hottest else None,
            volts=health.battery.volts if health.battery else None,
        )


def judge(condition: Condition, settings: Settings) -> list[ServoFinding]:
    """A cause comes before what follows from it."""
    return [
        *_silence(condition),
        *_losses(condition, settings.duckboard.selftest.max_loss_percent),
        *_identities(condition),
        *_settings(condition),
        *_errors(condition),
        *_angles(condition),
        *_imu(condition),
        *_vitals(condition, settings.duckboard.guards.servo_warn_c),
    ]


def _silence(condition: Condition) -> Iterator[ServoFinding]:
    missing = set(condition.missing)
    servos = [each for each in robot.SERVO_IDS if each in missing]
    stops: dict[str, Any] = {"expected": _EVERYTHING, "unsafe": True}
    if condition.fresh_baud:
        yield _factory_fresh(servos, condition.fresh_baud)
        missing -= set(servos if len(servos) == 1 else ())
    elif len(servos) == robot.JOINT_COUNT and not condition.garbled:
        message = "no servo answers, so they probably have no power"
        repair = "check the battery, the power switch and the cable from the board to the servos"
        if not condition.searched:
            repair += "; if they have power, stop the daemon: `duckboard doctor --bus` tries "
            repair += "other baud rates"
        yield finding(
            "unpowered", None, message, "no servo", repair, code="servos.unpowered", **stops
        )
        return
    if condition.garbled:
        silent = [each for each in servos if each not in condition.garbled]
        yield from (shared_id(each, silent) for each in condition.garbled)
        missing -= set(servos if len(silent) <= len(condition.garbled) else condition.garbled)
    if robot.IMU_ID in missing:
        message = f"no answer from {robot.device_name(robot.IMU_ID)}"
        repair = "check the IMU board's cable"
        yield finding("silent", None, message, "no IMU", repair, code="imu.missing", **stops)
    for chain in CHAINS[1:]:
        if silent := [each for each in chain if each in missing]:
            message = f"no answer from {', '.join(map(robot.device_name, silent))}"
            repair = f"check {BadLink(silent[0], tuple(silent[1:])).part}. "
            if condition.searched:
                repair += "If that is sound, `duckboard servo scan` shows whether it has another id"
            else:
                repair += "If it may be new, or share an id, stop the daemon and run "
                repair += "`duckboard doctor --bus`"
            found = f"{robot.JOINT_COUNT - len(servos)} of {robot.JOINT_COUNT} servos answer"
            yield finding(
                "silent", silent[0], message, found, repair, code="servos.missing", **stops
            )


def shared_id(servo_id: int, silent: Sequence[int]) -> ServoFinding:
    return finding(
        "shared_id",
        servo_id,
        f"{robot.device_name(servo_id)} gives only garbled replies, so two servos may share its id",
        f"none at all from {', '.join(map(robot.device_name, silent)) or 'no other servo'}",
        xl330.shared_id_advice(servo_id, silent),
        code="servos.missing",
        expected=_EVERYTHING,
        unsafe=True,
    )


def _factory_fresh(missing: Sequence[int], baud: int) -> ServoFinding:
    alone = missing[0] if len(missing) == 1 else None
    joint = robot.joint_name(alone) if alone else "JOINT"
    place = f", in place of {robot.device_name(alone)}" if alone else ""
    return finding(
        "factory_fresh",
        alone,
        f"a factory-fresh servo is on the bus{place}",
        f"id {xl330.FACTORY_ID}, at {baud:,} baud",
        f"give it its joint's id and settings with `duckboard servo adopt {joint}`",
        code="servos.factory_fresh",
        expected=f"id {' or '.join(map(str, missing))}, at {xl330.BAUD:,} baud",
        command=("adopt", joint),
        unsafe=True,
    )


def _losses(condition: Condition, most_percent: float) -> Iterator[ServoFinding]:
    # A sound bus loses a reply now and then, however few were asked for.
    counts = condition.losses.items()
    percent = {each: 100 * lost / asked for each, (lost, asked) in counts if lost > 1}
    for link in bad_links(percent, most_percent):
        evidence = "{} of {} replies were lost".format(*condition.losses[link.device_id])
        if link.behind:
            evidence += f", and some of {len(link.behind)} more behind it"
        yield finding(
            "loses_replies",
            link.device_id,
            f"{robot.device_name(link.device_id)} loses replies",
            evidence,
            f"reseat or replace {link.part}; wiggle it under `duckboard servo watch`",
            code="servos.loses_replies",
            expected="a few lost replies a minute",
            command=("watch",),
        )


def _identities(condition: Condition) -> Iterator[ServoFinding]:
    for fault in condition.old_firmware:
        yield _from_fault("old_firmware", None, fault.message, fault, "servos.old_firmware")
    for servo_id in sorted(condition.suspects):
        if swap := condition.knee_swap:
            message = f"{robot.device_name(servo_id)} seems to have another joint's id"
            yield _from_fault("swapped", servo_id, f"{message}: {swap}", swap, "servos.swapped")
    for servo_id, model in condition.models.items():
        if model == xl330.M288:
            continue
        name = xl330.MODEL_NAMES.get(model, "unknown kind of servo")
        unlike = model != xl330.METAL_M288
        yield finding(
            "wrong_model",
            servo_id,
            f"{robot.device_name(servo_id)} is an {name}, which policies are not trained on",
            f"model {model}",
            f"fit an XL330-M288, and run `duckboard servo adopt {robot.joint_name(servo_id)}`",
            FAILED if unlike else WARNING,
            code="servos.wrong_model",
            expected=f"model {xl330.M288}, the XL330-M288",
            unsafe=unlike and carries_weight(servo_id),
        )


def _settings(condition: Condition) -> Iterator[ServoFinding]:
    """A misplaced servo's homing offset is right for the joint that it is in."""
    misplaced = condition.suspects | condition.misplaced
    kinds = {
        "servos.wrong_setting": condition.wrong_settings,
        "servos.motion_setting": condition.motion_settings,
        "servos.protection_setting": condition.protection_settings,
    }
    groups: dict[tuple[str, int], list[ServoSetting]] = {}
    for code, settings in kinds.items():
        for each in settings:
            # Health lists it as a protection, since an update that degrades a robot is undone.
            own = "servos.wrong_setting" if each.register == xl330.STARTUP_NAME else code
            if not (each.servo_id in misplaced and each.register == xl330.OFFSET_NAME):
                groups.setdefault((own, each.servo_id), []).append(each)
    for (code, servo_id), wrong in groups.items():
        worst = max(wrong, key=_stops)
        backward = (e.register == xl330.DRIVE_NAME and e.found & xl330.REVERSE_BIT for e in wrong)
        yield finding(
            "reversed" if any(backward) else "wrong_setting",
            servo_id,
            f"wrong {worst.register} in {robot.device_name(servo_id)}: {worst.consequence}",
            ", ".join(f"{each.register} is {each.found}" for each in wrong),
            _FIX,
            WARNING if code == "servos.protection_setting" else FAILED,
            code=code,
            expected=", ".join(f"{each.register} {each.expected}" for each in wrong),
            command=("fix",),
            unsafe=_stops(worst),
        )


def _stops(setting: ServoSetting) -> bool:
    return setting.blocks_enable or setting.register == xl330.BAUD_NAME


def _errors(condition: Condition) -> Iterator[ServoFinding]:
    cut_by_a_full_battery = {
        each.servo_id for each in condition.wrong_settings if each.register == xl330.SHUTDOWN_NAME
    }
    for servo_id, errors in condition.errors.items():
        name = robot.device_name(servo_id)
        command: tuple[str, ...] = ()
        message = f"{name} has cut its torque: {', '.join(errors)}"
        if tuple(errors) == (robot.LOST_TORQUE,):  # nothing is latched, so no reboot is needed
            message = f"{name} has lost torque, as after a break in its power"
            repair = "check its cable and the battery's contacts; hold it upright, and enable it"
        elif xl330.INPUT_VOLTAGE_ERROR in errors and servo_id in cut_by_a_full_battery:
            repair, command = f"its shutdown setting trips on a charged battery: {_FIX}", ("fix",)
        else:
            causes = (_CAUSES.get(each, "check its cable") for each in errors)
            command = "reboot", robot.joint_name(servo_id)
            repair = f"{'; '.join(dict.fromkeys(causes))}; support the robot, and run "
            repair += f"`duckboard servo {' '.join(command)}`"
        yield finding(
            "hardware_error",
            servo_id,
            message,
            ", ".join(errors),
            repair,
            code="servos.hardware_error",
            expected="no hardware error",
            command=command,
            unsafe=carries_weight(servo_id),
        )


def _angles(condition: Condition) -> Iterator[ServoFinding]:
    """A wrong id, offset or direction already explains a wrong angle."""
    settings = *condition.wrong_settings, *condition.motion_settings
    shifting = xl330.OFFSET_NAME, xl330.DRIVE_NAME
    explained = {each.servo_id for each in settings if each.register in shifting}
    explained |= condition.suspects | condition.misplaced
    for servo_id, joint in zip(robot.SERVO_IDS, robot.JOINT_NAMES, strict=True):
        if joint in condition.angles and servo_id not in explained:
            for fault in range_faults({joint: condition.angles[joint]}):
                yield _from_fault(
                    "out_of_range", servo_id, str(fault), fault, "servos.out_of_range"
                )


def _imu(condition: Condition) -> Iterator[ServoFinding]:
    if condition.imu is None or robot.IMU_ID in condition.missing:
        return
    repair = "switch the robot off and on; if this stays, replace the IMU board"
    if (stale := condition.imu.consecutive_stale_blocks) >= FROZEN_AFTER:
        message, evidence = "the IMU is frozen", f"{stale} equal readings in a row"
        code, expected = "imu.frozen", "a new reading at nearly every tick"
    elif not condition.imu.ready:
        message, evidence = "the IMU gives no orientation", "too few valid readings"
        code, expected = "imu.not_ready", "an orientation within a second of the start"
    else:
        return
    yield finding(
        "imu_frozen", None, message, evidence, repair, code=code, expected=expected, unsafe=True
    )


def _vitals(condition: Condition, hot_c: float) -> Iterator[ServoFinding]:
    if condition.hottest and condition.hottest[1] >= hot_c:
        joint, celsius = condition.hottest
        yield ServoFinding(
            id="hot",
            severity=WARNING,
            joint=joint,
            message=f"the {joint} servo is at {celsius:.0f} C",
            evidence=f"{celsius:.0f} C",
            repair="let it rest, and check that the joint turns freely",
            code="servos.hot",
            expected=f"under {hot_c:g} C; it cuts its torque at 70",
        )
    if (volts := condition.volts) is not None and round(volts, 2) < LOW_BATTERY_VOLTS:
        word = "empty" if round(volts, 2) <= robot.BATTERY_EMPTY_VOLTS else "low"
        message, repair = f"the battery is {word}", "charge the battery, or change it"
        if volts <= BENCH_SUPPLY_VOLTS:
            message += f", or this is a bench supply of {volts:.1f} V"
            repair += "; on a bench supply, set battery_empty_shutdown = false under [safety]"
        yield finding(
            "battery_low",
            None,
            message,
            f"{volts:.2f} V",
            repair,
            WARNING,
            code=f"battery.{word}",
            expected=f"{LOW_BATTERY_VOLTS} to {robot.BATTERY_FULL_VOLTS} V",
            unsafe=word == "empty",
        )


def _from_fault(
    id: str, servo_id: int | None, message: str, fault: Fault, code: str
) -> ServoFinding:
    told: dict[str, Any] = {"code": code, "expected": fault.expected, "unsafe": True}
    return finding(id, servo_id, message, fault.found, fault.fix, **told)


def _by_id(table: Mapping[str, T] | None, ids: Sequence[int]) -> dict[int, T]:
    """A daemon's keys are text, and may name devices that this robot does not have."""
    return {i: table[str(i)] for i in ids if table and str(i) in table}
