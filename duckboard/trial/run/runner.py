"""Plays scenarios on many twins at once. It runs only in the gate's throwaway child."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterable
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.bodies.twin.flock import Flock
from duckboard.bodies.twin.likeness import unlike_joints
from duckboard.errors import Notice
from duckboard.model.file import read_unchanged
from duckboard.policy.network import Network
from duckboard.policy.runtime import open_session
from duckboard.policy.task import Progress, Report
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import BLEW_UP, FELL, Run
from duckboard.trial.run.logbook import Logbook
from duckboard.trial.run.pilot import Pilot, motion_table, tuning_in_force
from duckboard.trial.run.scenarios import STILL, Scenario
from duckboard.trial.run.scripts import Conditions, MakeNetwork, Script

T = TypeVar("T")
Ticks = Generator[None, None, T]
"""It yields whenever its twin is to advance by a tick."""

LANES = 16
"""With this many bodies in a step, NumPy's cost for each call no longer counts."""
_DRIVEN = np.array(robot.POLICY_JOINTS)
_ENDED_UPRIGHT_RAD = math.radians(45)
_STANDING_RAD = math.radians(20)
_LANDING_S = 0.8  # a fall is filmed to its end
_BEAT_S = 0.2


class Runner:
    def __init__(self, lineup: Lineup, report: Report, lanes: int = LANES) -> None:
        self.lineup, self._report = lineup, report
        self.hz = lineup.settings.control.hz
        self.fraction = 0.0
        """How much of its work the caller has done."""
        self.ticks = 0
        """Of all bodies together."""
        self.flock = Flock([self.usual().figures] * lanes, self.hz, model_file=lineup.robot_model)
        # What MuJoCo cannot do on this machine must show before a policy can be blamed.
        self.flock.tick(np.array([0]))
        if self.flock.blown_up[0]:
            raise self.flock.model.blow_up()
        self._beat_at = -math.inf
        self.beat()
        files = {role: each.opened for role, each in lineup.slots.outcomes.items() if each.opened}
        models = {role: read_unchanged(f.path, f.digest, f.root) for role, f in files.items()}
        self._sessions = {role: (model, open_session(model)) for role, model in models.items()}
        self.tuning = tuning_in_force(lineup, self.networks())

    def usual(self, noise: int = 0) -> Conditions:
        """The body that verdicts are reached on."""
        return Conditions("nominal", self.lineup.figures or NOMINAL, noise)

    def beat(self) -> None:
        if (now := time.monotonic()) - self._beat_at > _BEAT_S:
            self._beat_at = now
            self._report(Progress(min(self.fraction, 1), self.lineup.policy.path))

    def network(self, make: MakeNetwork = Network) -> Network:
        """The policy on trial, with a state of its own."""
        return make(*self._sessions[self.lineup.role])

    def networks(self, make: MakeNetwork = Network) -> dict[str, Network]:
        return {
            role: self.network(make) if role == self.lineup.role else Network(*opened)
            for role, opened in self._sessions.items()
        }

    def model_warnings(self) -> tuple[Notice, ...]:
        if not self.lineup.robot_model or not (names := unlike_joints(self.flock.model)):
            return ()
        text = (
            f"the model is not the robot at {', '.join(names)} (another axis or place, at the home "
            "pose), so this verdict says little: give the model the robot's zeros and signs"
        )
        return (Notice("trial.unlike_model", text),)

    def play(self, scripts: Iterable[Script[T]], progress_to: float | None = None) -> list[T]:
        """What each script returns. Each gets a twin to itself, as one comes free."""
        flock, waiting = self.flock, deque(enumerate(scripts))
        free = [_Lane(self, index) for index in range(len(flock.figures))]
        playing: dict[_Lane, tuple[int, Ticks[T]]] = {}
        results: dict[int, T] = {}
        share = 0.0 if progress_to is None else (progress_to - self.fraction) / (len(waiting) or 1)
        # The guards deal with non-finite numbers; NumPy would also print a warning.
        with np.errstate(all="ignore"):
            while waiting or playing:
                while waiting and free:
                    lane, (number, script) = free.pop(), waiting.popleft()
                    playing[lane] = number, lane.follow(script)
                for lane, (number, ticks) in list(playing.items()):
                    try:
                        next(ticks)
                    except StopIteration as end:
                        results[number] = end.value
                        self.fraction += share
                        del playing[lane]
                        free.append(lane)
                if playing:
                    flock.tick(np.array(sorted(lane.index for lane in playing)) if free else None)
                    flock.sense()
                    for index in np.flatnonzero(flock.blown_up):
                        next(lane for lane in (*playing, *free) if lane.index == index).blow_up()
                    self.ticks += len(playing)
                self.beat()
        return [results[number] for number in range(len(results))]


class _Lane:
    """One twin of the flock, and the controller that drives it."""

    def __init__(self, runner: Runner, index: int) -> None:
        self._runner, self.index, flock = runner, index, runner.flock
        self._trunk, self._velocity = flock.trunks[index], flock.trunk_velocities[index]
        self._targets, self._gains = flock.targets[index], flock.gains[index]
        self._torques, self._readings = flock.torques[index], flock.readings[index]
        self._pilot: Pilot
        self._gain = -1
        self._blew_up = False

    def follow(self, script: Script[T]) -> Ticks[T]:
        try:
            scenario, conditions = next(script)
            while True:
                if not scenario.carries_on:
                    self._begin(scenario, conditions)
                scenario, conditions = script.send((yield from self._play(scenario, conditions)))
        except StopIteration as end:
            result: T = end.value
            return result

    def blow_up(self) -> None:
        self._blew_up = True
        self._runner.flock.reset(np.array([self.index]))

    def _begin(self, scenario: Scenario, conditions: Conditions) -> None:
        runner, flock, only = self._runner, self._runner.flock, np.array([self.index])
        if conditions.figures is not flock.figures[self.index]:
            flock.become(self.index, conditions.figures)
        flock.reset(only, conditions.noise)
        if scenario.lying_on:
            flock.place(only, scenario.lying_on)
        flock.sense(only)
        motions = motion_table(runner.lineup, runner.networks(conditions.network))
        volts = conditions.figures.volts
        self._pilot = Pilot(runner.lineup, motions, volts, standing=not scenario.lying_on)
        self._blew_up = False

    def _play(self, scenario: Scenario, conditions: Conditions) -> Ticks[Run]:
        hz, pilot = self._runner.hz, self._pilot
        scenario = replace(scenario, twist=pilot.allowed(scenario.twist))
        length, lead = round(scenario.seconds * hz), round(scenario.lead_s * hz)
        moves = {round(seconds * hz): move for seconds, move in scenario.moves}
        may_end = None if scenario.may_end_s is None else math.ceil(scenario.may_end_s * hz)
        fallen_rad = math.inf if moves or scenario.lying_on else conditions.fallen_rad
        landing = round(_LANDING_S * hz) if conditions.film else 0
        book = Logbook(length + landing, hz)
        self._note(book, 0)
        tick, mishap = 0, None
        while tick < length and not mishap:
            if scenario.push and tick == round(scenario.push_s * hz):
                self._velocity[:2] += scenario.push
            if tick in moves:
                pilot.start(moves[tick])
            in_control = pilot.step(scenario.twist if tick >= lead else STILL)
            self._write()
            yield
            tick += 1
            self._note(book, tick)
            if self._blew_up:
                mishap = Notice(BLEW_UP, self._runner.flock.model.blow_up().message)
            elif not in_control:
                mishap = pilot.trouble()
            elif self._tilt() > fallen_rad:
                mishap = Notice(FELL, "it fell")
            elif (tick == may_end and self._tilt() < _STANDING_RAD) or (
                scenario.lying_on and pilot.has_stood
            ):
                break
        if mishap:
            mishap = Notice(mishap.code, f"{mishap}, after {tick / hz:.1f} s")
        elif (tilt := self._tilt()) > _ENDED_UPRIGHT_RAD:
            mishap = Notice(FELL, f"it ended {math.degrees(tilt):.0f} degrees from upright")
        filmed = tick + landing * bool(mishap) if conditions.film and not self._blew_up else 0
        for later in range(tick + 1, filmed + 1):
            pilot.step(STILL)
            self._write()
            yield
            self._note(book, later)
        return book.run(scenario, conditions.body, tick, mishap, filmed)

    def _write(self) -> None:
        pilot = self._pilot
        if pilot.gain != self._gain:
            self._gains[:] = self._gain = pilot.gain
        pilot.targets.take(_DRIVEN, None, self._targets, "clip")

    def _note(self, book: Logbook, row: int) -> None:
        sample = self._pilot.sample
        sample.values[:] = self._readings
        book.trunk[row] = self._trunk
        book.torques[row] = self._torques
        book.joints[row] = sample.positions
        book.targets[row] = self._targets

    def _tilt(self) -> float:
        return 2 * math.asin(min(math.hypot(self._trunk[4], self._trunk[5]), 1.0))
