"""What a trial's tick costs, beside a bare loop of the same MuJoCo steps and `session.run`."""

import time
from pathlib import Path

import numpy as np

from duckboard.bodies.body import Floats
from duckboard.bodies.twin.engine import engine
from duckboard.bodies.twin.physics import Twin
from duckboard.config.settings import Settings
from duckboard.model.file import read_model
from duckboard.policy.gate import Gate
from duckboard.policy.practice import write_practice
from duckboard.policy.runtime import open_session
from duckboard.robot import POLICY_JOINTS
from duckboard.trial.entrants import Entrants
from duckboard.trial.pilot import Pilot, motion_table
from duckboard.trial.runner import Runner
from duckboard.trial.scenarios import FORWARD, calm_course
from tools.bench.rows import Row


def measure_trial(folder: Path, policy: Path | None, rounds: int) -> list[Row]:
    """Random weights would fall at once, so the default here is the practice gait."""
    policy = policy or write_practice(folder / "practice.onnx")
    with Gate() as gate:
        lineup = Entrants(gate, "walk", Settings(), folder).lineup(policy, {})
    runner, twin = Runner(lineup, lambda progress: None), Twin()
    controls = _controls(runner, twin)
    own, floor = [], []
    for _ in range(rounds):
        ticks, began = runner.ticks, time.process_time()
        list(runner.play(calm_course(lineup)))
        own.append(1e6 * (time.process_time() - began) / (runner.ticks - ticks))
        floor.append(1e6 * _bare_tick_s(policy, twin, controls))
    return [Row("trial", "A trial's tick", "µs of CPU", own, floor, times=1.5)]


def _controls(runner: Runner, twin: Twin) -> list[Floats]:
    """The targets of a walk, so that the bare loop meets the same contacts."""
    lineup, controls = runner.lineup, []
    pilot = Pilot(lineup, motion_table(lineup, {"walk": runner.network()}), twin.figures.volts)
    _stand_up(twin)
    for _ in range(round(FORWARD.seconds * runner.hz)):
        twin.read(pilot.sample)
        pilot.step(FORWARD.twist)
        twin.set_targets(pilot.targets)
        twin.tick()
        controls.append(pilot.targets.take(POLICY_JOINTS))
    return controls


def _bare_tick_s(policy: Path, twin: Twin, controls: list[Floats]) -> float:
    session, step, model, data = (
        open_session(read_model(policy)),
        engine().mj_step,
        twin.model,
        twin.data,
    )
    feed = {
        port.name: np.zeros([n if isinstance(n, int) else 1 for n in port.shape], np.float32)
        for port in session.get_inputs()
    }
    session.run(None, feed)
    _stand_up(twin)
    step(model, data, round(twin.figures.delay_s / twin.step_s))
    began = time.process_time()
    for control in controls:
        session.run(None, feed)
        data.ctrl[:] = control
        step(model, data, twin.tick_steps)
    return (time.process_time() - began) / len(controls)


def _stand_up(twin: Twin) -> None:
    twin.reset()
    twin.set_torque(True)
    twin.let_go()
