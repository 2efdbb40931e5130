"""The likely cause of a refusal on the robot, within a few simulated seconds.

There is time for only a few dozen corrections. So they are first ranked with no simulation, by how
nearly each makes the fallen policy answer as the running one did, and are tried in that order.
"""

from functools import partial

import numpy as np
from msgspec.structs import replace

from duckboard.model.errors import StepFault
from duckboard.model.file import Model
from duckboard.policy.network import Floats, Network
from duckboard.policy.runtime import Session
from duckboard.trial.explain import symptoms
from duckboard.trial.explain.corrections import Correction, Rarity
from duckboard.trial.explain.mistakes import all_corrections
from duckboard.trial.explain.search import corrected, passes
from duckboard.trial.results import Cause
from duckboard.trial.run.runner import Runner
from duckboard.trial.run.scenarios import FULL_FORWARD, STAND, Course, length_s, short_course
from duckboard.trial.run.scripts import through

BUDGET_S = 15.0
"""Of simulated time."""
_EXAMPLE_TICKS = 16
_RARITY_WEIGHT = 0.03
_NOTHING_FOUND = Cause(
    "no_correction",
    "unknown, since a short search found no correction that helps",
    "run `duckboard trial --explain` on it, which tries far more",
)

Examples = list[tuple[Floats, Floats]]
"""Observations, each with the actions that a network answered."""


class _RecordedNetwork(Network):
    def __init__(self, model: Model, session: Session, examples: Examples) -> None:
        super().__init__(model, session)
        self._examples = examples

    def run(self) -> Floats:
        actions = super().run()
        self._examples.append((self.observation.copy(), actions.copy()))
        return actions


def quick_search(fallen: Runner, running: Runner) -> tuple[Cause, ...]:
    if constant := symptoms.constant_output(fallen.network()):
        return (constant,)
    course = _course(fallen)
    ranked = _rank(fallen, _first_steps(running))
    budget_s = BUDGET_S - running.ticks / running.hz
    for correction in ranked:
        fallen.fraction = fallen.ticks / fallen.hz / budget_s
        if fallen.ticks / fallen.hz + length_s(course) > budget_s:
            break
        if fallen.play([passes(course, corrected(fallen, correction))])[0]:
            return (correction.cause("stays up"),)
    return (_NOTHING_FOUND,)


def _rank(fallen: Runner, examples: Examples) -> list[Correction]:
    corrections = all_corrections(fallen.tuning.action_scale or 0)
    corrections = [each for each in corrections if each.rarity <= Rarity.RARE]
    if not examples:
        return corrections
    wanted = np.array([actions for _, actions in examples], np.float64)

    def unlikeness(correction: Correction) -> float:
        fallen.beat()
        network = fallen.network(correction)
        try:
            answers = np.array([network.step(seen).astype(np.float64) for seen, _ in examples])
        except StepFault:
            return np.inf
        apart = np.square(answers - wanted).sum() / (np.square(wanted).sum() + 1e-9)
        return float(np.log(apart + 0.01)) + _RARITY_WEIGHT * correction.rarity

    return sorted(corrections, key=unlikeness)


def _course(runner: Runner) -> Course:
    if runner.lineup.role == "walk":
        return (replace(FULL_FORWARD, seconds=2.5, lead_s=0.0),)
    if runner.lineup.role == "stand":
        return (replace(STAND, seconds=2.5),)
    return short_course(runner.lineup)


def _first_steps(running: Runner) -> Examples:
    """Of the running policy, from a fresh state."""
    examples: Examples = []
    first = replace(_course(running)[-1], seconds=_EXAMPLE_TICKS / running.hz, carries_on=False)
    recorded = replace(running.usual(), network=partial(_RecordedNetwork, examples=examples))
    running.play([through((first,), recorded)])
    return examples
