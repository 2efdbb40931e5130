"""`robot.health`. Unhealthy blames the software, degraded blames this robot; unhealthy wins."""

from duckboard import robot
from duckboard.agent.loader import Loader
from duckboard.agent.tick import Loop
from duckboard.protocol.jsonrpc import Json

_STEP_FAILURE_SHOWN_S = 1.0


def verdict(loop: Loop, loader: Loader) -> Json:
    if reason := _software_fault(loop):
        return {"healthy": False, "reason": reason}
    if reasons := _robot_faults(loop, loader):
        return {"healthy": False, "degraded": True, "reason": "; ".join(reasons)}
    return {"healthy": True}


def health(loop: Loop, loader: Loader) -> Json:
    motors, battery, sample = loop.motors, loop.controller.battery, loop.controller.frame.sample
    missing = motors.fault.missing if motors.fault else ()
    bus: Json = {
        "consecutive_errors": motors.consecutive_errors,
        "startup_failures": motors.startup_failures,
    }
    imu: Json = {
        "ready": sample.imu_ready and not motors.fault,
        "stale_blocks": sample.stale_blocks,
        "consecutive_stale_blocks": sample.consecutive_stale_blocks,
    }
    if servos := [device for device in missing if device != robot.IMU_ID]:
        bus["missing"] = servos
    if robot.IMU_ID in missing:
        imu["missing"] = True
    if motors.wrong_settings:
        bus["wrong_settings"] = [vars(setting) for setting in motors.wrong_settings]
    achieved_hz = loop.achieved_hz()
    control_loop = {
        "target_hz": float(loop.hz),
        "achieved_hz": achieved_hz and round(achieved_hz, 3),
        "ticks": loop.ring.count,
        "missed": loop.missed,
        "last_tick_age_ms": int(1000 * _last_tick_age_s(loop)),
    }
    report = {**verdict(loop, loader), "control_loop": control_loop, "bus": bus, "imu": imu}
    if battery.volts is not None:
        report["battery"] = {"volts": round(battery.volts, 3), "percent": round(battery.percent, 1)}
    if (vitals := motors.vitals) and (temps := vitals.temps_c):
        report["motors"] = heat = {
            "hottest": robot.JOINT_NAMES[temps.index(max(temps))],
            "max_c": max(temps),
            "mean_c": round(sum(temps) / len(temps), 1),
        }
        if errors := vitals.hardware_errors:
            heat["hardware_errors"] = {str(servo): list(names) for servo, names in errors.items()}
    return report


def _last_tick_age_s(loop: Loop) -> float:
    ticks = loop.ring.count
    last = loop.ring.mark(ticks - 1).started if ticks else loop.started
    return loop.clock() - last


def _software_fault(loop: Loop) -> str | None:
    limits, motors, motions = loop.settings.update_gate, loop.motors, loop.controller.motions
    if not loop.ring.count:
        return "the control loop has not ticked yet"
    if (age_s := _last_tick_age_s(loop)) * loop.hz > limits.stall_periods:
        return f"the control loop has stalled: no tick for {1000 * age_s:.0f} ms"
    if not motions:
        return "policies are not loaded yet"
    if motions.broken:
        return f"policies are not loaded: {motions.broken}"
    if motors.consecutive_errors >= limits.max_consecutive_errors and not motors.fault:
        return f"{motors.consecutive_errors} reads of the body failed in a row: {motors.last_error}"
    # The timeouts that revealed a missing device are no fault of the loop.
    excused = motors.fault and motors.startup_failures <= 2
    hz = loop.achieved_hz()
    if hz is not None and hz < limits.min_achieved_hz and not excused:
        return f"the control loop runs at {hz:.1f} Hz, expected at least {limits.min_achieved_hz:g}"
    return None


def _robot_faults(loop: Loop, loader: Loader) -> list[str]:
    motors, controller = loop.motors, loop.controller
    sample, driver = controller.frame.sample, controller.driver
    faults: list[object] = [motors.fault, *motors.wrong_settings]
    if sample.imu_frozen and not motors.fault:
        faults.append(f"the IMU is frozen: {sample.consecutive_stale_blocks} equal blocks in a row")
    for servo, names in motors.vitals.hardware_errors.items() if motors.vitals else ():
        faults.append(f"{robot.device_name(servo)} reports: {', '.join(names)}")
    if loop.clock() - driver.failed_at < _STEP_FAILURE_SHOWN_S:
        faults.append(driver.failure)
    faults += controller.motions.slots.errors if controller.motions else ()
    faults.append(loader.change_error)
    if loader.config.upper_fault:
        faults.append(f"a config file is ignored: {loader.config.upper_fault}")
    return [str(fault) for fault in faults if fault]
