"""The practice gait: an oscillator with feedback from the IMU, as a small recurrent policy.

It walks the twin, and is marked as synthetic so that it never drives the bus. Each action is a
weighted sum of terms, and a term is a signal, alone or times the sine or cosine of the stride's
phase. The right leg mirrors the left, half a stride later. `python -m tools gait` tunes it.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from duckboard.policy.contract import ACTIONS, OBSERVATION, STATE_INPUTS, STATE_OUTPUTS
from duckboard.policy.synthetic import Graph, integer_option
from duckboard.robot import ACTION_WIDTH, CONTROL_HZ, OBSERVATION_BLOCKS, OBSERVATION_WIDTH

NUMBERS_FILE = "practice.json"
_GYRO, _GRAVITY, _TWIST = (
    OBSERVATION_BLOCKS[name].start for name in ("gyro", "gravity", "twist command")
)
_UNLIMITED = 1e6
# Where each is in the observation, its sign in a mirror, and the largest that it was tuned for.
_SIGNALS = {
    "one": (None, 1, 1.0),
    "stepping": (None, 1, 1.0),
    "vx": (_TWIST, 1, 0.3),
    "vyaw": (_TWIST + 2, -1, 1.0),
    "gravity_x": (_GRAVITY, 1, _UNLIMITED),
    "gravity_y": (_GRAVITY + 1, -1, _UNLIMITED),
    "gyro_x": (_GYRO, -1, _UNLIMITED),
    "gyro_y": (_GYRO + 1, 1, _UNLIMITED),
    "gyro_z": (_GYRO + 2, -1, _UNLIMITED),
}
# `stepping` rises from 0 to 1 with the twist, so that the duck stands still when asked nothing.
_STEPPING = (20.0, 20.0, 6.0)
# Each wave is sin(rate * phase + lead).
_WAVES = {"": (0.0, math.pi / 2), "sin": (1.0, 0.0), "cos": (1.0, math.pi / 2)}
_LEFT, _RIGHT = slice(0, 5), slice(9, 14)


@dataclass(frozen=True)
class Gait:
    stride_hz: float
    terms: Mapping[str, Sequence[float]]
    """By "signal" or "signal wave": its weight in the action of each joint of the left leg."""

    @classmethod
    def stored(cls) -> "Gait":
        return cls(**json.loads(resources.files(__package__).joinpath(NUMBERS_FILE).read_bytes()))


def practice_model(
    gait: Gait | None = None,
    *,
    observation_factors: ArrayLike = 1.0,
    action_factors: ArrayLike = 1.0,
) -> bytes:
    """The factors, one for all or one for each number, make a wrong export of it."""
    gait, graph = gait or Gait.stored(), Graph()
    count = len(gait.terms)
    picks, weights = np.zeros((OBSERVATION_WIDTH, count)), np.zeros((count, ACTION_WIDTH))
    ones, gated, limits, rates, leads = np.zeros((5, 1, count))
    for index, (term, left) in enumerate(gait.terms.items()):
        signal, _, wave = term.partition(" ")
        place, mirrored, limits[0, index] = _SIGNALS[signal]
        if place is not None:
            picks[place, index] = 1
        ones[0, index], gated[0, index] = signal == "one", signal == "stepping"
        rates[0, index], leads[0, index] = _WAVES[wave]
        # The right leg's axes are the left's negated, and half a stride negates a wave.
        weights[index, _LEFT] = left
        weights[index, _RIGHT] = weights[index, _LEFT] * mirrored * (1 if wave else -1)
    urges = np.zeros((OBSERVATION_WIDTH, 1))
    urges[_TWIST : _TWIST + 3, 0] = _STEPPING

    def node(operator: str, result: str, *inputs: str | ArrayLike, option: bytes = b"") -> None:
        names = [
            each
            if isinstance(each, str)
            else graph.constant(f"{result}.{index}", np.shape(each), np.ravel(each).tolist())
            for index, each in enumerate(inputs)
        ]
        graph.node(operator, names, [result], *filter(None, [option]))

    graph.ports([OBSERVATION], [ACTIONS], [1, OBSERVATION_WIDTH], [1, ACTION_WIDTH])
    graph.ports(STATE_INPUTS, STATE_OUTPUTS, [1, 1, 1], [1, 1, 1])
    node("Add", "later", STATE_INPUTS[0], [math.tau * gait.stride_hz / CONTROL_HZ])
    node("Mod", STATE_OUTPUTS[0], "later", [math.tau], option=integer_option("fmod", 1))
    node("Identity", STATE_OUTPUTS[1], STATE_INPUTS[1])
    node("Flatten", "phase", STATE_INPUTS[0])
    node("Gemm", "angles", "phase", rates, leads)
    node("Sin", "waves", "angles")
    node("Mul", "seen", OBSERVATION, np.ones(OBSERVATION_WIDTH) * np.array(observation_factors))
    node("Abs", "sizes", "seen")
    node("MatMul", "urge", "sizes", urges)
    node("Tanh", "stepping", "urge")
    node("Gemm", "steady", "stepping", gated, ones)
    node("Gemm", "picked", "seen", picks, "steady")
    node("Min", "capped", "picked", limits)
    node("Max", "signals", "capped", -limits)
    node("Mul", "terms", "signals", "waves")
    node("MatMul", ACTIONS, "terms", weights * np.array(action_factors))
    return graph.model()


def write_practice(
    path: Path, *, observation_factors: ArrayLike = 1.0, action_factors: ArrayLike = 1.0
) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        practice_model(observation_factors=observation_factors, action_factors=action_factors)
    )
    return path
