"""What `monitor` says of a glance, in plain words. Any field may be absent."""

import math
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from duckboard import robot
from duckboard.client.snapshot import Snapshot
from duckboard.client.watch import tilt_degrees
from duckboard.protocol.policies import Slot
from duckboard.protocol.state import State

_FAR_RAD = 0.2
_STILL_RAD = 0.02
_LEAST_STATES = 10  # a second of them
_POSES = ("held", "homing")
# The rest of `limited_by` comes and goes on a sound robot.
_LIMITS = {
    "max_velocity": "the speed asked for is past the limit",
    "max_head": "the head angle asked for is past the limit",
    "max_pose": "the body pose asked for is past the limit",
    "body_pose": "a body pose is active, so move does nothing",
}


class Joint(NamedTuple):
    name: str
    position: float
    target: float
    current_ma: float

    @property
    def error(self) -> float | None:
        error = self.position - self.target
        return None if math.isnan(error) else error


def figure(value: float | None, form: str) -> str:
    return "-" if value is None or math.isnan(value) else format(value, form)


def joints(state: State) -> list[Joint]:
    unknown = [math.nan] * robot.JOINT_COUNT
    columns = (each or unknown for each in (state.joints, state.targets, state.currents_ma))
    return list(map(Joint, robot.JOINT_NAMES, *columns))


def currents_ma(recent: Sequence[State]) -> dict[str, float]:
    """Each joint's RMS, which is what heats it. One reading swings too much to be read."""
    readings: dict[str, list[float]] = {}
    for joint in (joint for state in recent for joint in joints(state)):
        if math.isfinite(joint.current_ma):
            readings.setdefault(joint.name, []).append(joint.current_ma)
    return {name: math.hypot(*each) / math.sqrt(len(each)) for name, each in readings.items()}


def troubled_joints(glance: Snapshot, recent: Sequence[State]) -> set[str]:
    """Those whose servo is silent or has an error, and those that do not follow their target.

    A policy steers by asking for more than a joint gives, so under one a large error is no fault.
    There, a joint is in trouble when its target sweeps about and it does not move.
    """
    motors = glance.health.motors
    ids = {*map(str, glance.health.bus.missing), *((motors and motors.hardware_errors) or ())}
    named = zip(robot.JOINT_NAMES, robot.SERVO_IDS, strict=True)
    troubled = {name for name, servo in named if str(servo) in ids}
    if glance.state.policy in _POSES:
        troubled |= {j.name for j in joints(glance.state) if abs(j.error or 0) > _FAR_RAD}
    elif glance.state and len(recent) >= _LEAST_STATES:
        for history in zip(*map(joints, recent), strict=False):
            names, positions, targets, _ = zip(*history, strict=True)
            moved, asked = (max(angles) - min(angles) for angles in (positions, targets))
            if moved < _STILL_RAD and asked > _FAR_RAD:
                troubled.add(names[0])
    return troubled


def explained_limits(limited_by: Sequence[str]) -> list[str]:
    return [f"{why} ({name})" for name, why in _LIMITS.items() if name in limited_by]


def remarks(glance: Snapshot) -> list[str]:
    """What holds the robot back, though it changes no verdict."""
    return [
        *(warning.text for warning in glance.health.warnings),
        *(["paused: it is picked up"] if glance.state.safety.picked_up else []),
        *explained_limits(glance.state.move.limited_by),
    ]


def slot_file(slot: Slot) -> str:
    return PurePosixPath(slot.path).name if slot.path else "off"


def readings(glance: Snapshot) -> dict[str, str]:
    health, safety = glance.health, glance.state.safety
    loop, battery, motors = health.control_loop, health.battery, health.motors
    fallen = ", fallen" if safety.fallen else ""
    throttled = ", throttled" if health.cpu_throttle and health.cpu_throttle.level else ""
    return {
        "policy": glance.state.policy or "no state frames",
        "tilt": f"{figure(tilt_degrees(safety.gravity), '.0f')} deg{fallen}",
        "loop": f"{figure(loop.achieved_hz, '.1f')} of {loop.target_hz:g} Hz, {loop.missed} missed"
        if loop
        else "-",
        "battery": f"{battery.volts:.2f} V, {battery.percent:.0f} %" if battery else "-",
        "motors": f"{motors.max_c:.0f} C ({motors.hottest})" if motors else "-",
        "cpu": f"{figure(health.cpu_temp_c, '.0f')} C{throttled}",
    }


def slots_line(glance: Snapshot) -> str:
    slots = (
        f"{s.slot}={slot_file(s)}{' (error)' if s.error else ''}" for s in glance.policies.slots
    )
    return f"slots: {' '.join(slots)}"


def status_line(glance: Snapshot) -> str:
    parts = [f"{name} {reading}" for name, reading in readings(glance).items()]
    if measured := [joint for joint in joints(glance.state) if joint.error is not None]:
        worst = max(measured, key=lambda joint: abs(joint.error or 0))
        parts.append(f"furthest from target {worst.name} {worst.error:+.3f} rad")
    if currents := currents_ma([glance.state]):
        loaded = max(currents, key=currents.__getitem__)
        parts.append(f"most current {loaded} {currents[loaded]:.0f} mA")
    return " | ".join([*parts, *remarks(glance), glance.health.summary])
