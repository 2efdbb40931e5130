"""What a trial's tick costs, beside a bare loop of the same physics and `session.run`."""

import time
from pathlib import Path

import numpy as np

from duckboard.bodies.body import Floats
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.bodies.twin.flock import Flock
from duckboard.config.settings import Settings
from duckboard.model.file import read_model
from duckboard.policy.gate import Gate
from duckboard.policy.practice import write_practice
from duckboard.policy.runtime import open_session
from duckboard.robot import POLICY_JOINTS
from duckboard.trial.entrants import Entrants
from duckboard.trial.run.pilot import Pilot, motion_table
from duckboard.trial.run.runner import LANES, Runner
from duckboard.trial.run.scenarios import FORWARD, calm_course
from duckboard.trial.scoring import outings, varied_bodies
from tools.bench.rows import Row

_BODIES = 4


def measure_trial(folder: Path, policy: Path | None, rounds: int) -> list[Row]:
    """Random weights would fall at once, so the default here is the practice gait."""
    policy = policy or write_practice(folder / "practice.onnx")
    with Gate() as gate:
        lineup = Entrants(gate, "walk", Settings(), folder).lineup(policy, {})
    runner, flock = Runner(lineup, lambda progress: None), Flock([NOMINAL] * LANES)
    targets, own, floor = _walk(runner), [], []
    for _ in range(rounds):
        ticks, began = runner.ticks, time.process_time()
        outings(runner, calm_course(lineup), varied_bodies(_BODIES, 0, None))
        own.append(1e6 * (time.process_time() - began) / (runner.ticks - ticks))
        floor.append(1e6 * _bare_tick_s(policy, flock, targets))
    return [Row("trial", "A trial's tick", "µs of CPU", own, floor, times=1.5)]


def _walk(runner: Runner) -> list[Floats]:
    """Its targets, so that the bare loop meets the same contacts."""
    flock, targets = Flock([NOMINAL]), []
    pilot = Pilot(runner.lineup, motion_table(runner.lineup, runner.networks()), NOMINAL.volts)
    for _ in range(round(FORWARD.seconds * runner.hz)):
        flock.sense()
        pilot.sample.values[:] = flock.readings[0]
        pilot.step(FORWARD.twist)
        targets.append(pilot.targets.take(POLICY_JOINTS))
        flock.targets[:] = targets[-1]
        flock.tick()
    return targets


def _bare_tick_s(policy: Path, flock: Flock, targets: list[Floats]) -> float:
    session = open_session(read_model(policy))
    feed = {
        port.name: np.zeros([n if isinstance(n, int) else 1 for n in port.shape], np.float32)
        for port in session.get_inputs()
    }
    session.run(None, feed)
    flock.reset(np.arange(LANES))
    began = time.process_time()
    for each in targets:
        for _ in range(LANES):
            session.run(None, feed)
        flock.targets[:] = each
        flock.tick()
    return (time.process_time() - began) / len(targets) / LANES
