"""The likely cause of a refusal, within a few simulated seconds.

There is time for only a few dozen corrections. So they are first ranked with no simulation, by how
nearly each makes the fallen policy answer as the running one did, and are tried in that order.
"""

from dataclasses import replace

import numpy as np

from duckboard.model.errors import StepFault
from duckboard.policy.network import Floats, Network
from duckboard.trial import symptoms
from duckboard.trial.corrections import Correction, Rarity
from duckboard.trial.mistakes import all_corrections
from duckboard.trial.results import Cause
from duckboard.trial.runner import Runner
from duckboard.trial.scenarios import FORWARD, STAND, Course, length_s, short_course
from duckboard.trial.search import passes

_LESSON_TICKS = 16
_RARITY_WEIGHT = 0.03


class _Witness(Network):
    """Notes what a network sees and answers."""

    def __init__(self, network: Network) -> None:
        vars(self).update(vars(network))
        self.steps: list[tuple[Floats, Floats]] = []

    def run(self) -> Floats:
        actions = super().run()
        self.steps.append((self.observation.copy(), actions.copy()))
        return actions


def follow_hunches(fallen: Runner, running: Runner, budget_s: float) -> tuple[Cause, ...]:
    if constant := symptoms.constant_output(fallen.network()):
        return (constant,)
    course = _course(fallen)
    ranked = rank(fallen, _lesson(running))
    budget_s -= running.ticks / running.hz
    for correction in ranked:
        fallen.fraction = fallen.ticks / fallen.hz / budget_s
        if fallen.ticks / fallen.hz + length_s(course) > budget_s:
            break
        if passes(fallen, course, correction):
            return (correction.cause("stays up"),)
    return (symptoms.NONE_IN_A_SHORT_SEARCH,)


def rank(fallen: Runner, lesson: list[tuple[Floats, Floats]]) -> list[Correction]:
    corrections = [c for c in all_corrections(fallen.action_scale) if c.rarity <= Rarity.RARE]
    if not lesson:
        return corrections
    taught = np.array([actions for _, actions in lesson], np.float64)

    def unlikeness(correction: Correction) -> float:
        fallen.beat()
        network = fallen.network(correction)
        network.reset()
        try:
            answers = np.array([network.step(seen).astype(np.float64) for seen, _ in lesson])
        except StepFault:
            return np.inf
        apart = np.square(answers - taught).sum() / (np.square(taught).sum() + 1e-9)
        return float(np.log(apart + 0.01)) + _RARITY_WEIGHT * correction.rarity

    return sorted(corrections, key=unlikeness)


def _course(runner: Runner) -> Course:
    if runner.lineup.role == "walk":
        return (replace(FORWARD, seconds=2.5, lead_s=0.0),)
    if runner.lineup.role == "stand":
        return (replace(STAND, seconds=2.5),)
    return short_course(runner.lineup)


def _lesson(running: Runner) -> list[tuple[Floats, Floats]]:
    """The running policy's first steps, from a fresh state."""
    witness = _Witness(running.network())
    first = replace(_course(running)[-1], seconds=_LESSON_TICKS / running.hz, carries_on=False)
    list(running.play((first,), network=witness))
    return witness.steps
