"""From a sweep's readings to a joint's figures, by the equations of a geared motor.

Present Current is the supply's: the motor's times the duty, plus what the servo draws at rest. In
the slow strokes that is a few mA, so they are judged by the duty alone. In the shake the duty is
large, so it gives the motor's own current, and with it the back voltage: the speed of the gears.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.bodies.twin.servo import DUTY_PER_GAIN_RAD, NM_PER_AMP, OHMS, ROTOR_INERTIA
from duckboard.robot.links import NOMINAL_VOLTS
from duckboard.servos.bench import Reading
from duckboard.servos.record import Battery, Measures
from duckboard.servos.sweep import Sweep

_VOLTS_PER_RAD = DUTY_PER_GAIN_RAD * 100 * NOMINAL_VOLTS
_GEAR_LOSS = 0.3  # of the motor's torque, in a sound gearbox
# What the shake measures for each joint of the hanging twin, over what a bare rotor would do.
_LEG = (0.99, 0.77, 0.83, 0.98, 1.0)
_LIMB_SHARES = dict(zip(robot.SERVO_IDS, (*_LEG, 0.5, 0.7, 0.87, 0.95, 1.12, *_LEG), strict=True))
_SPAN = 4
_MOVING_RAD_S = 0.04
_NEAR_RAD = 0.15
_LEAST_ROWS = 10
_LEAST_REVERSALS = 3
# The gears' speed changes within 40 ms, so readings further apart than this cannot follow it.
_LONGEST_GAP_S = 0.03
# Voltage comes in steps of 0.1 V, which a smaller change of load would not show through.
_LEAST_LOAD_STEP_A = 0.2


def measure_joint(sweep: Sweep) -> Measures:
    figures = _from_strokes(sweep.strokes)
    if sweep.shake:
        figures |= _from_shake(sweep)
    peak_ma = max(each.current_ma for each in (*sweep.strokes, *sweep.shake))
    rounded = {name: round(float(value), 3) for name, value in figures.items()}
    return Measures(travel_rad=round(sweep.travel, 3), peak_ma=peak_ma, **rounded)


def measure_battery(sweeps: Sequence[Sweep]) -> Battery | None:
    """Each servo has a voltmeter of its own, so only the change within a sweep counts."""
    if not sweeps:
        return None
    loads, drops, lowest = [], [], math.inf
    for sweep in sweeps:
        _, _, current_ma, volts, _ = np.array(sweep.strokes + sweep.shake).T
        loads.append((current_ma - current_ma.mean()) / 1000)
        drops.append(volts.mean() - volts)
        lowest = min(lowest, float(volts.min()))
    amps, drop, ohms = np.concatenate(loads), np.concatenate(drops), None
    if np.ptp(amps) >= _LEAST_LOAD_STEP_A:
        ohms = round(max(0.0, float(amps @ drop / (amps @ amps))), 2)
    rest = float(np.median([sweep.strokes[0].volts for sweep in sweeps]))
    return Battery(volts=round(rest, 1), lowest_volts=round(lowest, 1), ohms=ohms)


def _from_strokes(readings: Sequence[Reading]) -> dict[str, float]:
    """Least squares for: volts = lag x speed + friction + weight at that angle + inertia."""
    if len(readings) < 2 * _LEAST_ROWS + _SPAN:
        return {}
    at, angle, _, volts, duty = np.array(readings).T
    seconds, speeds = _change(at), np.gradient(angle, at)
    speed = _change(angle) / seconds
    way = np.sign(speed)
    place = (angle[_SPAN:] + angle[:-_SPAN]) / 2
    place -= np.median(place[len(place) // 2 :])
    steady = np.minimum(way * speeds[_SPAN:], way * speeds[:-_SPAN]) > _MOVING_RAD_S
    steady &= np.abs(place) < _NEAR_RAD
    if min(np.sum(steady & (way > 0)), np.sum(steady & (way < 0))) < _LEAST_ROWS:
        return {}
    terms = speed, way, np.ones_like(way), place, _change(speeds) / seconds
    pull = _change(_integral(duty * volts, at)) / seconds
    lag, friction, load, *_ = _solve(terms, pull, steady)
    return {
        "lag_s": lag / _VOLTS_PER_RAD,
        "friction_ma": round(1000 / OHMS * (friction - _GEAR_LOSS * max(friction, abs(load)))),
        "load_ma": round(1000 / OHMS * abs(load)),
    }


def _from_shake(sweep: Sweep) -> dict[str, float]:
    resting = sorted(sweep.strokes, key=lambda each: abs(each.duty))[:_LEAST_ROWS]
    idle_ma = np.median([each.current_ma for each in resting])
    most = max(abs(each.duty) for each in sweep.shake)
    driven = [each for each in sweep.shake if abs(each.duty) > 0.6 * most]
    if len(driven) < 2 * _LEAST_ROWS:
        return {}
    at, angle, current_ma, volts, duty = np.array(driven).T
    amps, drive = (current_ma - idle_ma) / 1000 / duty, duty * volts
    prompt, reverses = np.diff(at) <= _LONGEST_GAP_S, duty[1:] * duty[:-1] < 0
    reversals = np.flatnonzero(reverses)
    if len(seen := reversals[prompt[reversals]]) < _LEAST_REVERSALS:
        return {}
    # At a reversal the speed is still the same, so the current's step is the winding's alone. It
    # has shrunk by the next reading, so the largest steps are the truest.
    siemens = float(np.quantile(np.diff(amps)[seen] / np.diff(drive)[seen], 0.85))
    if siemens <= 0:
        return {}
    speed = (drive - amps / siemens) / NM_PER_AMP
    way = np.sign(speed)
    pushes = amps - _GEAR_LOSS * np.abs(amps) * way, way, np.ones_like(way)
    # The moment of a reversal is not known, so only the stretches between them count.
    whole = np.convolve(prompt & ~reverses, np.ones(_SPAN), "valid") == _SPAN
    if whole.sum() < _LEAST_ROWS:
        return {}
    per_amp, *_ = _solve([_change(_integral(each, at)) for each in pushes], _change(speed), whole)
    sound_per_amp = NM_PER_AMP / ROTOR_INERTIA * _LIMB_SHARES[sweep.servo_id]
    figures = {
        "ma_per_rad": round(1000 * siemens * _VOLTS_PER_RAD),
        "strength": per_amp / sound_per_amp * siemens * OHMS,
    }
    # The encoder is on the output shaft, so the gears run ahead of it by their backlash.
    ahead = _integral(speed, at) - angle
    cycles = [slice(a, b + 1) for a, b in zip(reversals, reversals[2:], strict=False)]
    if swings := [_swing(ahead[each], at[each]) for each in cycles if prompt[each].all()]:
        figures["backlash_deg"] = round(math.degrees(np.median(swings)) / 2, 1)
    return figures


def _swing(values: Floats, at: Floats) -> float:
    """Over one cycle, without the drift of an integral."""
    return float(np.ptp(values - np.interp(at, at[[0, -1]], values[[0, -1]])))


def _change(values: Floats) -> Floats:
    return values[_SPAN:] - values[:-_SPAN]


def _integral(values: Floats, at: Floats) -> Floats:
    return np.concatenate([[0], np.cumsum((values[1:] + values[:-1]) / 2 * np.diff(at))])


def _solve(terms: Sequence[Floats], total: Floats, rows: NDArray[np.bool_]) -> list[float]:
    factors: list[float] = np.linalg.lstsq(np.stack(terms, 1)[rows], total[rows])[0].tolist()
    return factors
