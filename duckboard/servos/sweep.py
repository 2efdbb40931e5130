"""Moves one joint a little, to and fro, and measures how it follows."""

import contextlib
import math
import struct
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from duckboard import robot
from duckboard.bodies.body import BodyFault, Floats
from duckboard.bodies.bus import xl330
from duckboard.robot.links import JOINT_RANGES
from duckboard.servos.bench import Bench, Reading
from duckboard.servos.results import JointFigures

LEAST_TRAVEL_RAD = 0.05
# Two speeds tell lag, which grows with speed, from friction, which does not.
# The last stroke leads back: a head that is let go on its way up may topple over backward.
_GOAL_RATES_RAD_S = (0.8, 0.4, 0.4, 1.3, 1.3, 0.4, 1.3, 0.4)
_TURNING_RATE_RAD_S = 4.0
_HALF_STROKE_RAD = 0.07
# A limp joint may rest on its stop, so the strokes lie this far toward the middle of its range.
_AWAY_RAD = 0.22
_CLEARANCE_RAD = 0.3
_GOAL_CLEARANCE_RAD = 0.02
_MOST_OUTSIDE_RAD = 0.3
_MOST_LEAD_RAD = 1.5
_RUNAWAY_RAD = 0.2
_STALL_S = 0.5
_STALL_RAD = 0.01
_MOST_S = 15.0
_SHARED_RANGE = max(low for low, _ in JOINT_RANGES), min(high for _, high in JOINT_RANGES)
_CARRY_THE_HEAD = ("neck_pitch", "head_pitch")
_REFERENCE_GAIN, _REFERENCE_VOLTS = 100, 7.4
_SMOOTHED_OVER = 4
_MOVING_RAD_S = 0.04
_LEAST_ROWS = 20


class End(Enum):
    DONE = auto()
    OUT_OF_RANGE = auto()
    OVERCURRENT = auto()
    STALLED = auto()
    RAN_AWAY = auto()


@dataclass
class Sweep:
    """Each goal was written just after the reading of the same index."""

    gain: int
    readings: list[Reading]
    goals: list[float] = field(default_factory=list)
    end: End = End.DONE

    @property
    def travel(self) -> float:
        return float(np.ptp([reading.angle for reading in self.readings]))

    @property
    def room(self) -> tuple[float, float]:
        """Free of stops in any joint that can be where this one began, since ids get swapped."""
        start, (low, high) = self.readings[0].angle, _SHARED_RANGE
        return min(start, low), max(start, high)


def sweep_joint(bench: Bench, servo_id: int) -> Sweep:
    """Only this servo has torque meanwhile. It gets its own gains back."""
    joint = robot.SERVO_IDS.index(servo_id)
    low, high = JOINT_RANGES[joint]
    start = bench.insist(lambda: bench.read(servo_id))
    sweep = Sweep(bench.limits.gain, [start])
    if not low - _MOST_OUTSIDE_RAD <= start.angle <= high + _MOST_OUTSIDE_RAD:
        sweep.end = End.OUT_OF_RANGE
        return sweep
    gains = bench.insist(lambda: bench.wire.read(servo_id, xl330.POSITION_D_GAIN, 6))
    try:
        bench.store(servo_id, xl330.POSITION_D_GAIN, struct.pack("<3H", 0, 0, sweep.gain))
        bench.store(servo_id, xl330.GOAL_POSITION, bench.goal_bytes(servo_id, start.angle))
        bench.store(servo_id, xl330.TORQUE_ENABLE, b"\1\1")  # the LED is the next register
        sweep.end = _strokes(bench, joint, sweep)
    except BaseException:
        with contextlib.suppress(BodyFault):  # the first failure is the one to tell
            _let_go(bench, servo_id, gains)
        raise
    _let_go(bench, servo_id, gains)
    return sweep


def _let_go(bench: Bench, servo_id: int, gains: bytes) -> None:
    bench.store(servo_id, xl330.TORQUE_ENABLE, b"\0\0")
    bench.store(servo_id, xl330.POSITION_D_GAIN, gains)


def _strokes(bench: Bench, joint: int, sweep: Sweep) -> End:
    start, (low, high) = sweep.readings[0].angle, sweep.room
    direction = math.copysign(1, (low + high) / 2 - start)
    clearance = min(_CLEARANCE_RAD, (high - low) / 2)
    centre = min(max(start + direction * _AWAY_RAD, low + clearance), high - clearance)
    for rate in _GOAL_RATES_RAD_S:
        end = _stroke(bench, joint, sweep, centre + direction * _HALF_STROKE_RAD, direction * rate)
        # In a narrow range, a goal that stays inside may not pull a stiff joint all the way.
        if end is not End.DONE and not (end is End.STALLED and sweep.travel >= LEAST_TRAVEL_RAD):
            return end
        direction = -direction
    return End.DONE


def _stroke(bench: Bench, joint: int, sweep: Sweep, edge: float, rate: float) -> End:
    """The goal runs ahead until the joint passes `edge`, and never leaves the sweep's room."""
    servo_id, (low, high) = robot.SERVO_IDS[joint], sweep.room
    most_ma = bench.limits.max_current_ma
    most_ma *= 2 if robot.JOINT_NAMES[joint] in _CARRY_THE_HEAD else 1
    direction = math.copysign(1, rate)
    first = before = progress = overtaken = now = sweep.readings[-1]
    goal = sweep.goals[-1] if sweep.goals else now.angle
    while direction * (edge - now.angle) > 0:
        if now.at - sweep.readings[0].at > _MOST_S:
            return End.STALLED
        turning = direction * (now.angle - before.angle) < -xl330.RAD_PER_COUNT or now is first
        # After a stall of this machine, the goal must not leap.
        step_s = min(max(now.at - before.at, 0.02), 0.06)
        wanted = goal + (direction * _TURNING_RATE_RAD_S if turning else rate) * step_s
        goal = min(max(wanted, now.angle - _MOST_LEAD_RAD), now.angle + _MOST_LEAD_RAD)
        goal = min(max(goal, low + _GOAL_CLEARANCE_RAD), high - _GOAL_CLEARANCE_RAD)
        bench.wire.write_each([servo_id], xl330.GOAL_POSITION, bench.goal_bytes(servo_id, goal))
        bench.pause()
        before, now = now, bench.insist(lambda: bench.read(servo_id))
        sweep.goals.append(goal)
        sweep.readings.append(now)
        if now.current_ma > most_ma:
            return End.OVERCURRENT
        lead = direction * (goal - now.angle)
        if lead < 0:  # until its goal has turned and passed it, a heavy joint only coasts
            overtaken = now
        if min(direction * (overtaken.angle - now.angle), lead) > _RUNAWAY_RAD:
            return End.RAN_AWAY
        if goal == wanted or abs(now.angle - progress.angle) > _STALL_RAD:
            progress = now
        elif now.at - progress.at > _STALL_S:
            return End.STALLED
    return End.DONE


def figures(sweep: Sweep) -> JointFigures:
    at, angle, current, volts = np.array(sweep.readings).T
    # The servo's torque goes with its gain, its supply, and the lead of the goal over the joint.
    scale = sweep.gain / _REFERENCE_GAIN * volts[1:] / _REFERENCE_VOLTS
    lead = scale * np.abs(sweep.goals - angle[1:])
    ma_per_rad = float(current[1:] @ lead / (lead @ lead)) if lead.any() else 0.0
    pull = scale * (sweep.goals - (angle[1:] + angle[:-1]) / 2)
    lag_s, friction_rad = _fit(at, angle, pull) or (None, None)
    return JointFigures(
        travel_rad=round(sweep.travel, 3),
        peak_ma=float(current.max()),
        ma_per_rad=round(ma_per_rad),
        lag_s=lag_s and round(lag_s, 3),
        friction_ma=friction_rad and round(friction_rad * ma_per_rad),
    )


def _fit(at: Floats, angle: Floats, pull: Floats) -> tuple[float, float] | None:
    """Least squares for: pull = lag x speed + friction + weight at that angle + inertia."""
    span = _SMOOTHED_OVER
    if len(pull) < _LEAST_ROWS + span:
        return None
    seconds = at[span:] - at[:-span]
    impulse = np.concatenate([[0], np.cumsum(pull * np.diff(at))])
    speeds = np.gradient(angle, at)
    speed = (angle[span:] - angle[:-span]) / seconds
    way = np.sign(speed)
    steady = np.minimum(way * speeds[span:], way * speeds[:-span]) > _MOVING_RAD_S
    if min(np.sum(steady & (way > 0)), np.sum(steady & (way < 0))) < _LEAST_ROWS / 2:
        return None
    place = (angle[span:] + angle[:-span]) / 2
    acceleration = (speeds[span:] - speeds[:-span]) / seconds
    terms = np.stack([speed, way, np.ones_like(way), place, acceleration], axis=1)
    mean_pull = (impulse[span:] - impulse[:-span]) / seconds
    lag_s, friction_rad, *_ = np.linalg.lstsq(terms[steady], mean_pull[steady], rcond=None)[0]
    return float(lag_s), float(friction_rad)
