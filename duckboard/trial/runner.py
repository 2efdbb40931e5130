"""Plays scenarios: the controller against the twin. It runs only in the gate's throwaway child."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from duckboard.bodies.twin.figures import NOMINAL, Figures
from duckboard.bodies.twin.likeness import unlike_joints
from duckboard.bodies.twin.model import TwinModelFault
from duckboard.bodies.twin.physics import Twin
from duckboard.errors import Notice
from duckboard.policy.network import Network, open_network
from duckboard.policy.task import Progress, Report
from duckboard.trial.corrections import CorrectedNetwork, Correction
from duckboard.trial.lineup import Lineup
from duckboard.trial.logbook import Logbook
from duckboard.trial.pilot import Pilot, action_scale, motion_table
from duckboard.trial.results import BLEW_UP, FELL, Run
from duckboard.trial.scenarios import STILL, Course, Scenario

FALLEN_RAD = math.radians(60)
_ENDED_UPRIGHT_RAD = math.radians(45)
_STANDING_RAD = math.radians(20)
_LANDING_S = 0.8  # a fall is filmed to its end
_BEAT_TICKS = 50
_BEAT_S = 0.2


class Runner:
    def __init__(self, lineup: Lineup, report: Report) -> None:
        self.lineup, self._report = lineup, report
        self.hz = lineup.settings.control.hz
        self.fraction = 0.0
        """How much of its work the caller has done."""
        self.ticks = 0
        self._twin = twin = Twin(model_file=lineup.robot_model, hz=self.hz)
        # What MuJoCo cannot do on this machine must show before a policy can be blamed.
        twin.let_go()
        twin.tick()
        self._beat_at = -math.inf
        self.beat()
        self._networks = {
            role: open_network(outcome.opened)
            for role, outcome in lineup.slots.outcomes.items()
            if outcome.opened
        }
        self.action_scale = action_scale(lineup, self._networks)
        self._gain = 0

    def beat(self) -> None:
        if (now := time.monotonic()) - self._beat_at > _BEAT_S:
            self._beat_at = now
            self._report(Progress(self.fraction, self.lineup.policy.path))

    def network(self, correction: Correction | None = None) -> Network:
        own = self._networks[self.lineup.role]
        return CorrectedNetwork(own, correction) if correction else own

    def model_warnings(self) -> tuple[Notice, ...]:
        if not self.lineup.robot_model or not (names := unlike_joints(self._twin.flock.model)):
            return ()
        text = (
            f"the model is not the robot at {', '.join(names)} (another axis or place, at the home "
            "pose), so this verdict says little: give the model the robot's zeros and signs"
        )
        return (Notice("trial.unlike_model", text),)

    def play(
        self,
        course: Course,
        body: tuple[str, Figures] = ("nominal", NOMINAL),
        *,
        network: Network | None = None,
        fallen_rad: float = FALLEN_RAD,
        film: bool = False,
    ) -> Iterator[Run]:
        """Each scenario in turn, but for one that would carry on from a mishap.

        `network` takes the place of the one on trial.
        """
        lineup, (name, variation) = self.lineup, body
        motions = motion_table(lineup, {**self._networks, lineup.role: network or self.network()})
        pilot = None
        for scenario in course:
            if not scenario.carries_on:
                self._stand_up(variation)
                pilot = Pilot(lineup, motions, variation.volts)
            if pilot:
                # The guards deal with non-finite numbers; NumPy would also print a warning.
                try:
                    with np.errstate(all="ignore"):
                        run = self._play(scenario, pilot, name, fallen_rad, film)
                except TwinModelFault as fault:
                    mishap = Notice(BLEW_UP, fault.message)
                    run = Run(scenario.name, name, 0, mishap, scenario.twist, None, 0, 0, 0)
                pilot = None if run.mishap else pilot
                yield run

    def _stand_up(self, variation: Figures) -> None:
        twin = self._twin
        twin.reset(None if variation is twin.figures else variation)
        twin.set_torque(True)
        twin.let_go()
        self._gain = -1

    def _play(
        self, scenario: Scenario, pilot: Pilot, body: str, fallen_rad: float, film: bool
    ) -> Run:
        hz, twin = self.hz, self._twin
        scenario = replace(scenario, twist=pilot.allowed(scenario.twist))
        length, lead = round(scenario.seconds * hz), round(scenario.lead_s * hz)
        moves = {round(seconds * hz): move for seconds, move in scenario.moves}
        may_end = None if scenario.may_end_s is None else math.ceil(scenario.may_end_s * hz)
        landing = round(_LANDING_S * hz) if film else 0
        book = Logbook(length + landing, hz)
        twin.read(pilot.sample)
        self._note(book, 0, pilot)
        tick, mishap = 0, None
        while tick < length and not mishap:
            if tick == lead and scenario.push:
                twin.push(*scenario.push)
            if tick in moves:
                pilot.start(moves[tick])
            in_control = pilot.step(scenario.twist if tick >= lead else STILL)
            tick += 1
            self._advance(book, tick, pilot)
            if not in_control:
                mishap = pilot.trouble()
            elif not moves and self._tilt() > fallen_rad:
                mishap = Notice(FELL, "it fell")
            elif tick == may_end and self._tilt() < _STANDING_RAD:
                break
        if mishap:
            mishap = Notice(mishap.code, f"{mishap}, after {tick / hz:.1f} s")
        elif (tilt := self._tilt()) > _ENDED_UPRIGHT_RAD:
            mishap = Notice(FELL, f"it ended {math.degrees(tilt):.0f} degrees from upright")
        filmed = tick + landing * bool(mishap) if film else 0
        for later in range(tick + 1, filmed + 1):
            pilot.step(STILL)
            self._advance(book, later, pilot)
        return book.run(scenario, body, tick, mishap, filmed)

    def _advance(self, book: Logbook, row: int, pilot: Pilot) -> None:
        twin = self._twin
        if (gain := pilot.gain) != self._gain:
            self._gain = gain
            twin.set_gain(gain)
        twin.set_targets(pilot.targets)
        twin.tick()
        twin.read(pilot.sample)
        self._note(book, row, pilot)
        self.ticks += 1
        if self.ticks % _BEAT_TICKS == 0:
            self.beat()

    def _note(self, book: Logbook, row: int, pilot: Pilot) -> None:
        book.trunk[row] = self._twin.trunk
        book.torques[row] = self._twin.flock.torques[0]
        book.joints[row] = pilot.sample.positions
        book.targets[row] = pilot.targets

    def _tilt(self) -> float:
        trunk = self._twin.trunk
        return 2 * math.asin(min(math.hypot(trunk[4], trunk[5]), 1.0))
