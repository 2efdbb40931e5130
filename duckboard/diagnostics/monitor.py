"""What `monitor` says of a glance, in plain words. Any field may be absent."""

from pathlib import PurePosixPath
from typing import NamedTuple

from duckboard import robot
from duckboard.diagnostics.watch import Glance, tilt_degrees
from duckboard.protocol.jsonrpc import Json


class Joint(NamedTuple):
    name: str
    position: float | None
    target: float | None

    @property
    def error(self) -> float | None:
        return None if self.position is None or self.target is None else self.position - self.target


def figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def verdict(health: Json) -> str:
    if health.get("healthy"):
        return "healthy"
    word = "degraded" if health.get("degraded") else "unhealthy"
    return f"{word}: {health['reason']}" if health.get("reason") else word


def joints(state: Json) -> list[Joint]:
    unknown = [None] * robot.JOINT_COUNT
    positions, targets = state.get("joints") or unknown, state.get("targets") or unknown
    return list(map(Joint, robot.JOINT_NAMES, positions, targets))


def slot_file(slot: Json) -> str:
    return PurePosixPath(slot["path"]).name if slot.get("path") else "off"


def readings(glance: Glance) -> dict[str, str]:
    health, safety = glance.health, glance.state.get("safety") or {}
    loop, battery, motors = (health.get(key) or {} for key in ("control_loop", "battery", "motors"))
    rate = f"{figure(loop.get('achieved_hz'), '.1f')} of {figure(loop.get('target_hz'), 'g')} Hz"
    charge = f"{figure(battery.get('volts'), '.2f')} V, {figure(battery.get('percent'), '.0f')} %"
    throttled = ", throttled" * bool((health.get("cpu_throttle") or {}).get("level"))
    tilt = tilt_degrees(safety["gravity"]) if safety.get("gravity") else None
    return {
        "policy": glance.state.get("policy") or "no state frames",
        "tilt": f"{figure(tilt, '.0f')} deg{', fallen' * bool(safety.get('fallen'))}",
        "loop": f"{rate}, {figure(loop.get('missed'), '')} missed",
        "battery": charge,
        "motors": f"{figure(motors.get('max_c'), '.0f')} C ({motors.get('hottest', '-')})",
        "cpu": f"{figure(health.get('cpu_temp_c'), '.0f')} C{throttled}",
    }


def slots_line(glance: Glance) -> str:
    slots = (
        f"{slot.get('slot')}={slot_file(slot)}{' (error)' * bool(slot.get('error'))}"
        for slot in glance.policies.get("slots", ())
    )
    return f"slots: {' '.join(slots)}"


def status_line(glance: Glance) -> str:
    parts = [f"{name} {reading}" for name, reading in readings(glance).items()]
    if measured := [joint for joint in joints(glance.state) if joint.error is not None]:
        worst = max(measured, key=lambda joint: abs(joint.error or 0))
        parts.append(f"furthest from target {worst.name} {worst.error:+.3f} rad")
    return " | ".join([*parts, verdict(glance.health)])
