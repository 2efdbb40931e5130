"""Moves one joint a little: slow strokes show its friction, and a shake its motor and its gears."""

import contextlib
import math
import struct
from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct

from duckboard import robot
from duckboard.bodies.body import BodyFault
from duckboard.bodies.bus import xl330
from duckboard.bodies.twin.servo import OHMS
from duckboard.robot.links import JOINT_RANGES
from duckboard.servos.bench import Bench, Reading

# Two speeds tell lag, which grows with speed, from friction, which does not.
_GOAL_RATES_RAD_S = (0.8, 0.4, 0.4, 1.3, 1.3, 0.4, 1.3)
_PROBE_RATE_RAD_S, _LAST_RATE_RAD_S = 0.8, 0.4
_TURNING_RATE_RAD_S = 4.0
_HALF_STROKE_RAD = 0.07
# A limp joint may rest on its stop, so the strokes lie this far toward the middle of its range.
_AWAY_RAD = 0.22
_CLEARANCE_RAD = 0.3
_GOAL_CLEARANCE_RAD = 0.02
_MOST_LEAD_RAD = 1.5
_RUNAWAY_RAD = 0.2
_STALL_S = 0.5
_STALL_RAD = 0.01
_MOST_S = 20.0
_MOST_GAIN = 800
_SHARED_RANGE = max(low for low, _ in JOINT_RANGES), min(high for _, high in JOINT_RANGES)
CARRY_THE_HEAD = ("neck_pitch", "head_pitch")
_TOES_DOWN_RAD = 0.42  # a left foot's centre of mass is then below its ankle
_SHAKE_S, _SHAKE_PERIOD_S = 1.2, 0.005
_SHAKE_GAIN, _SHAKE_GOAL_RAD = 3000, 0.12
_GAINS = struct.Struct("<3H")  # D, I, P


class End(Enum):
    DONE = auto()
    OVERCURRENT = auto()
    STALLED = auto()
    RAN_AWAY = auto()


class Sweep(Struct):
    servo_id: int
    strokes: list[Reading]
    shake: list[Reading] = []
    end: End = End.DONE

    @property
    def travel(self) -> float:
        angles = [reading.angle for reading in self.strokes]
        return max(angles) - min(angles)


def sweep_joint(bench: Bench, servo_id: int, hanging: Mapping[str, float] | None = None) -> Sweep:
    """Only this servo has torque meanwhile. It gets its own gains and limit back.

    `hanging` has the angles of the limp joints, as far as they are known.
    """
    mover = _Mover(bench, servo_id)
    kept = {
        address: bench.wire.read_surely(servo_id, address, size)
        for address, size in ((xl330.POSITION_D_GAIN, _GAINS.size), (xl330.GOAL_PWM, 2))
    }

    def let_go() -> None:
        for address, data in {xl330.TORQUE_ENABLE: b"\0\0", **kept}.items():
            bench.store(servo_id, address, data)

    try:
        mover.sweep.end = mover.move(_balance(robot.joint_name(servo_id), hanging or {}))
    except BaseException:
        with contextlib.suppress(BodyFault):  # the first failure is the one to tell
            let_go()
        raise
    let_go()
    return mover.sweep


def _balance(joint: str, hanging: Mapping[str, float]) -> float | None:
    """Where its weight does not turn it. Elsewhere a light limb hides backlash from a shake."""
    side, _, part = joint.partition("_")
    if part in ("hip_pitch", "knee"):
        return hanging.get(joint)
    hip, knee = hanging.get(f"{side}_hip_pitch"), hanging.get(f"{side}_knee")
    if part != "ankle" or hip is None or knee is None:
        return None
    # A foot is too light to turn its gears, so it does not find this angle itself.
    return (_TOES_DOWN_RAD if side == "left" else -_TOES_DOWN_RAD) - hip + knee


class _Mover:
    def __init__(self, bench: Bench, servo_id: int) -> None:
        self._bench, self._id = bench, servo_id
        self._now = start = bench.read(servo_id)
        self.sweep = Sweep(servo_id, [start])
        self._gain, self._goal = bench.limits.gain, start.angle
        # Free of stops in any joint that can be where this one began, since ids get swapped.
        self._room = min(start.angle, _SHARED_RANGE[0]), max(start.angle, _SHARED_RANGE[1])
        # The head is heavy, and it may topple through its joints' backlash against the motor.
        allowance = 2 if robot.joint_name(servo_id) in CARRY_THE_HEAD else 1
        self._most_ma = allowance * bench.limits.max_current_ma
        self._runaway_rad = allowance * _RUNAWAY_RAD

    def move(self, balance: float | None) -> End:
        start, (low, high) = self._now.angle, self._room
        direction = math.copysign(1, (low + high) / 2 - start)
        clearance = min(_CLEARANCE_RAD, (high - low) / 2)
        centre = min(max(start + direction * _AWAY_RAD, low + clearance), high - clearance)
        self._set_gain(self._gain)
        self._limit_current(0.9 * self._most_ma)
        self._bench.store(self._id, xl330.GOAL_POSITION, self._bench.goal_bytes(self._id, start))
        self._bench.store(self._id, xl330.TORQUE_ENABLE, b"\1\1")  # the LED is the next register
        for rate in _GOAL_RATES_RAD_S:
            end = self._stroke(centre, direction * rate, self.sweep.strokes)
            if end is not End.DONE:
                return end
            direction = -direction
        self._shake(balance if balance is not None and self._reaches(balance) else centre)
        # The last stroke leads back: a head that is let go on its way up may topple over backward.
        if robot.joint_name(self._id) in CARRY_THE_HEAD:
            self._stroke(centre, direction * _LAST_RATE_RAD_S, [], gently=True)
        return End.DONE

    def _reaches(self, angle: float) -> bool:
        """Its id may be another joint's, whose stop is near, so a gentle stroke looks first."""
        (low, high), stops = self._room, JOINT_RANGES[robot.SERVO_IDS.index(self._id)]
        if not stops[0] + _CLEARANCE_RAD < angle < stops[1] - _CLEARANCE_RAD:
            return False
        self._room = min(low, angle - _CLEARANCE_RAD), max(high, angle + _CLEARANCE_RAD)
        direction = math.copysign(1, angle - self._now.angle)
        beyond = angle + direction * _SHAKE_GOAL_RAD
        return self._stroke(beyond, direction * _PROBE_RATE_RAD_S, [], gently=True) is End.DONE

    def _stroke(
        self, centre: float, rate: float, readings: list[Reading], gently: bool = False
    ) -> End:
        """The goal runs ahead until the joint is past the centre, and never leaves the room."""
        (low, high), direction = self._room, math.copysign(1, rate)
        first = before = progress = overtaken = now = self._now
        while direction * (now.angle - centre) < _HALF_STROKE_RAD:
            if now.at - self.sweep.strokes[0].at > _MOST_S:
                return End.STALLED
            turning = direction * (now.angle - before.angle) < -xl330.RAD_PER_COUNT or now is first
            # After a stall of this machine, the goal must not leap.
            step_s = min(max(now.at - before.at, 0.02), 0.06)
            wanted = self._goal + (direction * _TURNING_RATE_RAD_S if turning else rate) * step_s
            goal = min(max(wanted, now.angle - _MOST_LEAD_RAD), now.angle + _MOST_LEAD_RAD)
            self._aim(min(max(goal, low + _GOAL_CLEARANCE_RAD), high - _GOAL_CLEARANCE_RAD))
            self._bench.pause()
            before, now = now, self._read(readings)
            if now.current_ma > self._most_ma:
                return End.OVERCURRENT
            lead = direction * (self._goal - now.angle)
            if lead < 0:  # until its goal has turned and passed it, a heavy joint only coasts
                overtaken = now
            if min(direction * (overtaken.angle - now.angle), lead) > self._runaway_rad:
                return End.RAN_AWAY
            if self._goal == wanted or abs(now.angle - progress.angle) > _STALL_RAD:
                progress = now
            elif now.at - progress.at > _STALL_S:
                if gently or self._gain >= _MOST_GAIN:
                    return End.STALLED
                # In a narrow range the goal cannot lead far enough to pull a stiff joint.
                self._gain, progress = min(2 * self._gain, _MOST_GAIN), now
                self._set_gain(self._gain)
        return End.DONE

    def _shake(self, centre: float) -> None:
        """To and fro across the centre, at one duty. Each reversal doubles the current briefly."""
        self._limit_current(self._most_ma / 2)
        self._set_gain(_SHAKE_GAIN)
        end = self._now.at + _SHAKE_S
        while self._now.at < end:
            self._aim(centre + math.copysign(_SHAKE_GOAL_RAD, centre - self._now.angle))
            self._bench.pause(_SHAKE_PERIOD_S)
            self._read(self.sweep.shake)
        self._aim(centre)
        self._set_gain(self._gain)
        self._limit_current(0.9 * self._most_ma)
        self._read([])

    def _set_gain(self, gain: int) -> None:
        self._bench.store(self._id, xl330.POSITION_D_GAIN, _GAINS.pack(0, 0, gain))

    def _limit_current(self, stall_ma: float) -> None:
        """Through the PWM limit, since most firmware ignores the current limit in this mode."""
        duty = math.sqrt(stall_ma / 1000 * OHMS / max(self._now.volts, 1))
        pwm = round(min(duty, 1) * xl330.FULL_PWM)
        self._bench.store(self._id, xl330.GOAL_PWM, pwm.to_bytes(2, "little"))

    def _aim(self, goal: float) -> None:
        self._goal, data = goal, self._bench.goal_bytes(self._id, goal)
        self._bench.wire.write_each([self._id], xl330.GOAL_POSITION, data)

    def _read(self, readings: list[Reading]) -> Reading:
        self._now = self._bench.read(self._id)
        readings.append(self._now)
        return self._now
