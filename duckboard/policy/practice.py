"""The practice gait: a small trained network with a stride clock, as a recurrent policy.

It walks the twin, and is marked as synthetic so that it never drives the bus. The network drives
the left leg. The same network, shown the robot in a mirror half a stride later, drives the right
leg, so the gait favours neither side. `python -m tools gait` trains it.
"""

import math
from collections.abc import Sequence
from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duckboard.policy.contract import ACTIONS, OBSERVATION, STATE_INPUTS, STATE_OUTPUTS
from duckboard.policy.synthetic import Graph, integer_option
from duckboard.robot import (
    ACTION_WIDTH,
    CONTROL_HZ,
    OBSERVATION_BLOCKS,
    OBSERVATION_WIDTH,
    TRAINED_TWIST,
    UPRIGHT_GRAVITY,
)

Array = NDArray[np.float32]

WEIGHTS_FILE = "practice.npy"
STRIDE_TICKS = 16
MOST_TWIST = np.array(TRAINED_TWIST)
"""What it is trained for. A larger command counts as this."""
FULL_STEP_TWIST = np.array([0.05, 0.05, 0.125])
"""Below this its steps shrink, so that it stands still when asked nothing."""
HEADING_MEMORY = 0.98
"""The heading error sums the gyro's yaw rate less the command, and fades by this each tick."""
LEGS = np.r_[0:5, 9:14]
"""Among the actions: the left leg's five joints, then the right's."""


class Signal(NamedTuple):
    """Some of the network's inputs, and what a mirror makes of them."""

    source: Sequence[int]
    """Their places in the observation, followed by what the policy derives from it."""
    scale: ArrayLike
    mirror_sign: ArrayLike
    mirror_source: Sequence[int] | None = None


def _observed(block: str, places: ArrayLike = (0, 1, 2)) -> list[int]:
    return [OBSERVATION_BLOCKS[block].start + int(place) for place in np.ravel(places)]


def _of_joints(block: str, joints: ArrayLike, scale: float) -> Signal:
    # The right leg's axes are the left's negated. Of the head's, a mirror reverses yaw and roll.
    signs, others = np.array([-1] * 5 + [1, 1] + [-1] * 7), np.r_[9:14, 5:9, 0:5]
    mirrored = _observed(block, others.take(np.ravel(joints)))
    return Signal(_observed(block, joints), scale, signs.take(np.ravel(joints)), mirrored)


def _derived(start: int, stop: int) -> range:
    return range(OBSERVATION_WIDTH + start, OBSERVATION_WIDTH + stop)


# The drive is `stepping`, from 0 to 1, and then the twist. Half a stride negates a sine or cosine.
_DRIVE_SCALE, _DRIVE_SIGNS = 1 / np.r_[1, MOST_TWIST], np.array([1, 1, -1, -1])
SIGNALS = {
    "drive": Signal(_derived(0, 4), _DRIVE_SCALE, _DRIVE_SIGNS),
    "drive by sine": Signal(_derived(4, 8), _DRIVE_SCALE, -_DRIVE_SIGNS),
    "drive by cosine": Signal(_derived(8, 12), _DRIVE_SCALE, -_DRIVE_SIGNS),
    "heading error": Signal(_derived(12, 13), 4.0, -1),
    "gyro": Signal(_observed("gyro"), 0.8, (-1, 1, -1)),
    "gravity": Signal(_observed("gravity"), 8.0, (1, -1, 1)),
    "positions": _of_joints("joint positions", range(ACTION_WIDTH), 5.0),
    "velocities": _of_joints("joint velocities", range(ACTION_WIDTH), 0.4),
    "previous action": _of_joints("previous action", LEGS, 1.5),
}
INPUT_WIDTH = sum(len(signal.source) for signal in SIGNALS.values())
LAYER_WIDTHS = (INPUT_WIDTH, 96, 48, len(LEGS) // 2)


def input_matrix() -> tuple[Array, Array]:
    """A matrix and a bias, from the signals' sources to the inputs of the left leg, then right."""
    matrix = np.zeros((_derived(0, 13).stop, 2, INPUT_WIDTH), np.float32)
    start = 0
    for source, scale, sign, mirror_source in SIGNALS.values():
        inputs = range(start, start := start + len(source))
        matrix[source, 0, inputs] = scale
        matrix[mirror_source or source, 1, inputs] = np.multiply(scale, sign)
    both = matrix.reshape(len(matrix), -1)
    return both, -np.array(UPRIGHT_GRAVITY, np.float32) @ both[OBSERVATION_BLOCKS["gravity"]]


def weight_shapes(widths: Sequence[int]) -> list[tuple[int, ...]]:
    """A linear shortcut from the inputs to the outputs, then each layer's matrix and bias."""
    layers = (shape for pair in pairwise(widths) for shape in (pair, pair[1:]))
    return [(widths[0], widths[-1]), *layers]


def split_weights(weights: Array, widths: Sequence[int]) -> list[Array]:
    """Views of one flat array, in the order of `weight_shapes`."""
    shapes = weight_shapes(widths)
    parts = np.split(weights, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def stored_weights() -> Array:
    with resources.files(__package__).joinpath(WEIGHTS_FILE).open("rb") as file:
        weights: Array = np.load(file)
    return weights


def practice_model(
    weights: Array | None = None,
    *,
    observation_factors: ArrayLike = 1.0,
    action_factors: ArrayLike = 1.0,
) -> bytes:
    """The factors, one for all or one for each number, make a wrong export of it."""
    graph = _Graph()
    graph.ports([OBSERVATION], [ACTIONS], [1, OBSERVATION_WIDTH], [1, ACTION_WIDTH])
    graph.ports(STATE_INPUTS, STATE_OUTPUTS, [1, 1, 1], [1, 1, 1])
    graph.add("Mul", "seen", OBSERVATION, np.full(OBSERVATION_WIDTH, observation_factors))
    _add_inputs(graph)
    shortcut, *layers = split_weights(
        stored_weights() if weights is None else weights, LAYER_WIDTHS
    )
    value = "inputs"
    for index in range(0, len(layers) - 2, 2):
        graph.add("Gemm", f"sum{index}", value, *layers[index : index + 2])
        graph.add("Elu", value := f"layer{index}", f"sum{index}")
    graph.add("Gemm", "linear", "inputs", shortcut, layers[-1])
    graph.add("Gemm", "legs", value, layers[-2], "linear")
    graph.add("Flatten", "joints", "legs", axis=0)
    spread = np.eye(ACTION_WIDTH)[LEGS] * np.repeat([[1], [-1]], len(LEGS) // 2, axis=0)
    graph.add("MatMul", ACTIONS, "joints", spread * np.asarray(action_factors))
    return graph.model()


def write_practice(
    path: Path, *, observation_factors: ArrayLike = 1.0, action_factors: ArrayLike = 1.0
) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        practice_model(observation_factors=observation_factors, action_factors=action_factors)
    )
    return path


class _Graph(Graph):
    def add(self, operator: str, result: str, *inputs: str | ArrayLike, **options: int) -> None:
        """An input is a value's name, or a constant."""
        names = [
            each
            if isinstance(each, str)
            else self.constant(f"{result}.{index}", np.shape(each), np.ravel(each).tolist())
            for index, each in enumerate(inputs)
        ]
        self.node(operator, names, [result], *(integer_option(*each) for each in options.items()))


def _add_inputs(graph: _Graph) -> None:
    """From `seen` to `inputs`, a row for each leg. The state is the clock and the heading error."""
    (clock, heading), (next_clock, next_heading) = STATE_INPUTS, STATE_OUTPUTS
    picks = np.eye(OBSERVATION_WIDTH)
    graph.add("MatMul", "asked", "seen", picks[:, OBSERVATION_BLOCKS["twist command"]])
    graph.add("Min", "capped", "asked", MOST_TWIST)
    graph.add("Max", "twist", "capped", -MOST_TWIST)
    graph.add("Abs", "speeds", "twist")
    graph.add("MatMul", "urge", "speeds", 1 / FULL_STEP_TWIST[:, None])
    graph.add("Min", "stepping", "urge", [1.0])
    graph.add("Concat", "drive", *["stepping", "twist"] * 3, axis=1)

    graph.add("Add", "later", clock, [1.0])
    graph.add("Mod", next_clock, "later", [STRIDE_TICKS], fmod=1)
    graph.add("Flatten", "tick", clock)
    # A constant, a sine and a cosine, four of each.
    rates = np.repeat([[0, 1, 1]], 4, axis=1) * math.tau / STRIDE_TICKS
    graph.add("Gemm", "angles", "tick", rates, np.repeat([1, 0, 1], 4) * math.pi / 2)
    graph.add("Sin", "waves", "angles")
    graph.add("Mul", "driven", "drive", "waves")

    graph.add("MatMul", "turned", "seen", picks[:, _observed("gyro", 2)] / CONTROL_HZ)
    graph.add("Gemm", "strayed", "twist", np.array([[0], [0], [-1]]) / CONTROL_HZ, "turned")
    graph.add("Mul", "remembered", heading, [HEADING_MEMORY])
    graph.add("Add", next_heading, "remembered", "strayed")
    graph.add("Flatten", "heading", next_heading)

    graph.add("Concat", "sources", "seen", "driven", "heading", axis=1)
    graph.add("Gemm", "both", "sources", *input_matrix())
    graph.node("Split", ["both"], ["left", "right"], integer_option("axis", 1))
    graph.add("Concat", "inputs", "left", "right", axis=0)
