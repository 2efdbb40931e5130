"""Counts hours, distance and each servo's wear from the ring, for the vet book. Off the tick."""

from collections import Counter
from typing import Any

import numpy as np

from duckboard import robot
from duckboard.agent.loop.tick import Loop
from duckboard.control.phases import Phase
from duckboard.recording.ring import KEPT_S, Mark
from duckboard.recording.vetbook import HOT_C, Book
from duckboard.robot.odometry import Odometry

_GAITS = ("walk", "stand")
# A smoothed twist only decays towards zero. These are robotd's limits, in m/s and rad/s.
_WALKING_SPEED, _WALKING_TURN = 0.02, 0.1
_STARTS = {"sit": "sit_downs", "rise": "stand_ups", "ground_pick": "ground_picks"}
_TRIPS = {
    "overheating": "overheat",
    "encoder": "encoder",
    "electrical shock": "shock",
    "overload": "overload",
}


class WearCounter:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._counted = 0
        self._totals: Counter[str] = Counter()
        self._latched: set[tuple[int, str]] = set()
        self.volts: float | None = None

    def take(self) -> Book:
        """What has happened since the last call: `life`, and `wear` by servo id."""
        loop, ring = self._loop, self._loop.ring
        end = ring.count
        first = max(self._counted - 1, end - KEPT_S * loop.hz, 0)
        if end - first < 2:
            return {}
        self._counted = end
        # Each step is from one tick to the next, so the last tick is the next call's first.
        marks = [ring.mark(tick) for tick in range(first, end)]
        numbers = {
            name: np.where(np.isfinite(values), values, np.nan)
            for name, values in ring.span(first, end).items()
        }
        seconds = np.diff([mark.started for mark in marks])
        life = self._life(marks, seconds.tolist())
        if life.get("walking_s"):
            places = Odometry().follow(numbers["positions"], numbers["quat"])
            strides = np.diff(places[:, :2], axis=0)[list(map(_is_walking, marks[1:]))]
            # From end to end, since the trunk's sway from side to side is no distance.
            life["distance_m"] = float(np.hypot(*strides.sum(axis=0)))
        torqued_s = life["torqued_s"] = life["powered_s"] * bool(loop.motors.torque_on)
        # Before the first reading the positions are zeros, and leaving those is no travel.
        measured = numbers["positions"][numbers["positions"].any(axis=1)]
        travel = np.nansum(np.abs(np.diff(measured, axis=0)), axis=0)
        charge = np.nansum(np.abs(numbers["currents_ma"][1:]).T * seconds, axis=1) / 1000
        charge *= loop.motors.linked  # a lost bus leaves its last reading in the ring
        wear: dict[int, Book] = {
            servo: {"torqued_s": torqued_s, "travel_rad": rad, "charge_as": amps}
            for servo, rad, amps in zip(
                robot.SERVO_IDS, travel.tolist(), charge.tolist(), strict=True
            )
        }
        self._add_vitals(life, wear)
        return {"life": life, "wear": {str(servo): each for servo, each in wear.items()}}

    def _life(self, marks: list[Mark], seconds: list[float]) -> Book:
        loop, motions = self._loop, self._loop.controller.motions
        totals = Counter(
            falls=loop.controller.fall_count,
            pickups=loop.controller.pickup_count,
            bus_drops=loop.motors.lost_reads,
            missed_ticks=loop.missed,
        )
        life: Counter[Any] = totals - self._totals
        self._totals = totals
        skills: Counter[str] = Counter()
        for before, mark, step in zip(marks, marks[1:], seconds, strict=False):
            for name in _clocks(mark):
                life[name] += step  # type: ignore[assignment]
            if mark.label != before.label:
                if mark.label in _STARTS:
                    life[_STARTS[mark.label]] += 1
                elif motions and mark.label in motions.skills:
                    skills[mark.label] += 1
        if volts := marks[-1].volts:
            self.volts = volts
        extremes = {"lowest_volts": volts, "highest_volts": volts} if volts else {}
        return {**life, **extremes, "skills": dict(skills)}

    def _add_vitals(self, life: Book, wear: dict[int, Book]) -> None:
        if not (vitals := self._loop.motors.vitals):
            return
        for servo, temp_c in zip(robot.SERVO_IDS, vitals.temps_c, strict=False):
            wear[servo] |= {"hottest_c": temp_c, "hot_s": life["powered_s"] * (temp_c >= HOT_C)}
        life["hottest_motor_c"] = max(vitals.temps_c, default=0.0)
        latched = {(id, name) for id, names in vitals.hardware_errors.items() for name in names}
        for servo, name in latched - self._latched:
            if name in _TRIPS:
                wear[servo].setdefault("trips", {})[_TRIPS[name]] = 1
        self._latched = latched


def _is_walking(mark: Mark) -> bool:
    vx, vy, vyaw = mark.applied
    moving = vx**2 + vy**2 > _WALKING_SPEED**2 or abs(vyaw) > _WALKING_TURN
    return moving and mark.label in _GAITS and not mark.fallen


def _clocks(mark: Mark) -> list[str]:
    """The totals of seconds that this tick adds to."""
    running = {
        "powered_s": True,
        "walking_s": (walking := _is_walking(mark)),
        "standing_s": mark.label in _GAITS and not (walking or mark.fallen),
        "sitting_s": mark.label in ("sit", "rise"),
        "in_hands_s": mark.phase == Phase.PICKED_UP,
        "fallen_s": mark.fallen,
    }
    return [name for name, runs in running.items() if runs]
