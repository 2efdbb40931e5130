"""`robot.health`. Unhealthy blames the software, degraded blames this robot; unhealthy wins."""

from duckboard import robot
from duckboard.agent.loop.motors import RECENT_READS
from duckboard.agent.loop.servo_bus import bus_health
from duckboard.agent.loop.tick import Loop
from duckboard.agent.policies.manager import Manager
from duckboard.bodies.body import Vitals
from duckboard.control.motions import MotionTable
from duckboard.control.phases import Trouble
from duckboard.control.vitals import overheating
from duckboard.errors import Fault, Notice
from duckboard.protocol.health import (
    Battery,
    Health,
    ImuHealth,
    LoopHealth,
    MotorHealth,
    Reason,
    Throttle,
)

_STEP_FAILURE_SHOWN_S = 1.0


def health(
    loop: Loop, manager: Manager, cpu_temp_c: float | None = None, throttle: Throttle | None = None
) -> Health:
    motors, battery, sample = loop.motors, loop.controller.battery, loop.controller.frame.sample
    software_fault = _software_fault(loop)
    faults = [software_fault] if software_fault else _robot_faults(loop, manager)
    missing = motors.fault.missing if motors.fault else ()
    achieved_hz = loop.achieved_hz()
    return Health(
        healthy=not faults,
        degraded=bool(faults) and not software_fault,
        reason="; ".join(map(str, faults)) or None,
        reasons=tuple(Reason(code=fault.code, text=str(fault)) for fault in faults),
        warnings=tuple(Reason(code=each.code, text=each.text) for each in _warnings(loop)),
        control_loop=LoopHealth(
            target_hz=float(loop.hz),
            achieved_hz=achieved_hz and round(achieved_hz, 3),
            ticks=loop.ring.count,
            missed=loop.missed,
            last_tick_age_ms=int(1000 * _last_tick_age_s(loop)),
        ),
        bus=bus_health(motors),
        imu=ImuHealth(
            ready=sample.imu_ready and not motors.fault,
            stale_blocks=sample.stale_blocks,
            consecutive_stale_blocks=sample.consecutive_stale_blocks,
            missing=robot.IMU_ID in missing,
        ),
        battery=None
        if battery.volts is None
        else Battery(volts=round(battery.volts, 3), percent=round(battery.percent, 1)),
        motors=_motor_health(motors.vitals),
        goal_pwm=motors.bus_status.goal_pwm,
        cpu_temp_c=cpu_temp_c,
        cpu_throttle=throttle,
    )


def _motor_health(vitals: Vitals | None) -> MotorHealth | None:
    if not (vitals and (temps := vitals.temps_c)):
        return None
    errors = {str(servo): list(names) for servo, names in vitals.hardware_errors.items()}
    return MotorHealth(
        hottest=robot.JOINT_NAMES[temps.index(max(temps))],
        max_c=max(temps),
        mean_c=round(sum(temps) / len(temps), 1),
        temps_c=temps,
        hardware_errors=errors or None,
    )


def _last_tick_age_s(loop: Loop) -> float:
    ticks = loop.ring.count
    last = loop.ring.mark(ticks - 1).started if ticks else loop.started
    return loop.clock() - last


def _software_fault(loop: Loop) -> Notice | None:
    limits, motors, motions = loop.settings.update_gate, loop.motors, loop.controller.motions
    if not loop.ring.count:
        return Notice("loop.not_started", "the control loop has not ticked yet")
    if (age_s := _last_tick_age_s(loop)) * loop.hz > limits.stall_periods:
        return Notice(
            "loop.stalled", f"the control loop has stalled: no tick for {1000 * age_s:.0f} ms"
        )
    if not motions:
        return Notice("policies.loading", "policies are not loaded yet")
    if motions.broken:
        return Notice("policies.broken", f"policies are not loaded: {motions.broken}")
    if motors.consecutive_errors >= limits.max_consecutive_errors and not motors.fault:
        return Notice(
            "body.read_errors",
            f"{motors.consecutive_errors} reads of the body failed in a row: {motors.last_error}",
        )
    # The timeouts of a missing device, or of a bad cable, are no fault of the loop.
    excused = (motors.fault and motors.startup_failures <= 2) or _lost_reads(loop)
    hz = loop.achieved_hz()
    if hz is not None and hz < limits.min_achieved_hz and not excused:
        return Notice(
            "loop.slow",
            f"the control loop runs at {hz:.1f} Hz, expected at least {limits.min_achieved_hz:g}",
        )
    return None


def _robot_faults(loop: Loop, manager: Manager) -> list[Fault | Notice]:
    motors, controller = loop.motors, loop.controller
    sample, driver = controller.frame.sample, controller.driver
    faults: list[Fault | Notice] = [motors.fault] if motors.fault else []
    faults += [Notice("servo.wrong_setting", str(each)) for each in motors.wrong_settings]
    if sample.imu_frozen and not motors.fault:
        text = f"the IMU is frozen: {sample.consecutive_stale_blocks} equal blocks in a row"
        faults.append(Notice("imu.frozen", text))
    for servo, names in motors.vitals.hardware_errors.items() if motors.vitals else ():
        text = f"{robot.device_name(servo)} reports: {', '.join(names)}"
        faults.append(Notice("servo.hardware_error", text))
    if driver.failure and loop.clock() - driver.failed_at < _STEP_FAILURE_SHOWN_S:
        faults.append(Notice("policy.step_failed", driver.failure))
    if (trouble := controller.trouble) and trouble.degrades:
        faults.append(_told(trouble, controller.motions))
    faults += _bus_troubles(loop)
    if controller.motions:
        faults += [Notice("slot.error", text) for text in controller.motions.slots.errors]
    if manager.change_error:
        faults.append(Notice("change.failed", manager.change_error))
    if ignored := manager.config.upper_fault:
        faults.append(Notice("config.ignored", f"a config file is ignored: {ignored}"))
    return faults


def _warnings(loop: Loop) -> list[Notice]:
    """What an owner should know, though it changes no verdict."""
    controller, warnings = loop.controller, []
    if (trouble := controller.trouble) and not trouble.degrades:
        warnings.append(_told(trouble, controller.motions))
    if hot := overheating(loop.motors.vitals, loop.settings.duckboard.guards.servo_warn_c):
        warnings.append(Notice("servo.hot", hot))
    if controller.battery.empty:
        warnings.append(Notice("battery.empty", "the battery is empty, or the supply is too low"))
    if controller.commands.enabled and (motions := controller.motions) and not motions.walk:
        warnings.append(Notice("policies.off", motions.unavailable))
    warnings += [Notice(fault.code, str(fault)) for fault in controller.range_faults()]
    if controller.commands.enabled and not controller.frame.sample.imu_ready:
        warnings.append(Notice("imu.not_ready", "the policy waits for the IMU"))
    if uncalibrated := loop.motors.bus_status.warning:
        warnings.append(uncalibrated)
    return warnings


def _told(trouble: Trouble, motions: MotionTable | None) -> Notice:
    fix = trouble.fix
    if trouble.degrades and trouble.role and motions:
        network = motions.networks.get(trouble.role)
        if not network or network.digest != trouble.digest:  # an undo now would go one too far
            fix = "it no longer has that slot: stand the robot up, and enable it"
    return Notice(f"stopped.{trouble.code}", f"{trouble.text}; {fix}")


def _bus_troubles(loop: Loop) -> list[Notice]:
    motors = loop.motors
    refusals = {"gain": motors.gain_retries.fault, "torque": motors.torque_retries.fault}
    troubles = [Notice(f"servo.{what}_refused", str(why)) for what, why in refusals.items() if why]
    return [*troubles, lost] if (lost := _lost_reads(loop)) else troubles


def _lost_reads(loop: Loop) -> Notice | None:
    motors = loop.motors
    lost, reads = motors.recent_losses()
    if motors.fault or lost <= loop.settings.duckboard.guards.max_lost_reads * RECENT_READS:
        return None
    rate = f"{lost / reads:.0%} of reads are lost ({lost} of the last {reads})".replace("%", " %")
    return Notice("body.lost_reads", f"{rate}: {motors.last_error}")
