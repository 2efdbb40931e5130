"""Other units, training scales and zeros: of each block, and of the action."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from duckboard import robot
from duckboard.trial.explain.corrections import SAME_INPUTS, Correction, Rarity, Rewiring

USUAL, KNOWN, RARE, FAR_FETCHED = Rarity
_DEGREES = math.degrees(1)
_COUNTS = 4096 / math.tau  # the servo's own unit of position
_HOME = np.take(robot.HOME_POSE, robot.POLICY_JOINTS)
_JOINTS = range(robot.ACTION_WIDTH)
_POSITIONS, _VELOCITIES, _PREVIOUS = "joint positions", "joint velocities", "previous action"
_TWIST = "twist command"
# For each block: its unit on the robot, and the factors that are usual for it.
_BLOCKS = {
    "gyro": ("rad/s", (_DEGREES, 4)),
    "gravity": ("a vector of length 1", (9.81,)),
    _POSITIONS: ("rad", (_DEGREES,)),
    _VELOCITIES: ("rad/s", (20, 10)),
    _PREVIOUS: ("its own output, unscaled", (4,)),
    _TWIST: ("m/s and rad/s", (2,)),
}
# Neighbours are far enough apart that the twin can tell them from each other.
_ANY_BLOCK = {2: KNOWN, 4: KNOWN, 10: KNOWN, 20: KNOWN, _DEGREES: KNOWN, 100: RARE, 1000: RARE}
_ACTION: dict[float, Rarity] = {
    **dict.fromkeys((4, 2, _DEGREES), USUAL),
    **dict.fromkeys((10, 3), KNOWN),
    **dict.fromkeys((1.5, 5, 7, 14, 20, 35, 100, _COUNTS, 1000), RARE),
}
# Inputs that share a unit, and so share its mistake: their factors, as powers of that one.
_GROUPS: dict[str, tuple[str, Mapping[str, ArrayLike]]] = {
    "the gyro and the joint velocities are": ("rad/s", {"gyro": 1, _VELOCITIES: 1}),
    "the joint positions and velocities are": ("rad and rad/s", {_POSITIONS: 1, _VELOCITIES: 1}),
    "the forward and sideways commands are": ("m/s", {_TWIST: (1, 1, 0)}),
    "the forward command is": ("m/s", {_TWIST: (1, 0, 0)}),
    "the turn command is": ("rad/s", {_TWIST: (0, 0, 1)}),
}
_HABITS: dict[str, Mapping[str, ArrayLike]] = {
    "legged_gym's scales (gyro 0.25, joint velocities 0.05, commands 2, 2 and 0.25)": {
        "gyro": 0.25,
        _VELOCITIES: 0.05,
        _TWIST: (2, 2, 0.25),
    },
    "the usual training scales (gyro 0.25, joint velocities 0.05)": {
        "gyro": 0.25,
        _VELOCITIES: 0.05,
    },
    "legged_gym's command scales (2, 2 and 0.25)": {_TWIST: (2, 2, 0.25)},
    "57.3, for degrees, in the joint positions and velocities": dict.fromkeys(
        (_POSITIONS, _VELOCITIES), _DEGREES
    ),
    "57.3, for degrees, in the gyro and the joint positions and velocities": dict.fromkeys(
        ("gyro", _POSITIONS, _VELOCITIES), _DEGREES
    ),
    "57.3, for degrees, in the turn command": {_TWIST: (1, 1, _DEGREES)},
    "652, for servo counts, in the joint positions": {_POSITIONS: _COUNTS},
}


def corrections(action_scale: float) -> Iterator[Correction]:
    yield from _action_scales(action_scale)
    yield from _block_scales()
    yield from _group_scales()
    yield from _zeros(action_scale)


def _both_ways(factor: float) -> Iterator[tuple[float, str]]:
    number = f"{float(f'{factor:.3g}'):g}"
    yield 1 / factor, f"divided by {number}"
    yield factor, f"multiplied by {number}"


def _scaling(factors: Mapping[str, ArrayLike]) -> Rewiring:
    scaling = Rewiring.of(range(robot.OBSERVATION_WIDTH))
    for block, factor in factors.items():
        scaling.gain[robot.OBSERVATION_BLOCKS[block]] = factor
    return scaling


def _action_scales(action_scale: float) -> Iterator[Correction]:
    for factor, rarity in _ACTION.items():
        for gain, words in _both_ways(factor):
            actions = Rewiring.of(_JOINTS, gain)
            change = f"its actions are {words}"
            fix = (
                f"it was trained for another action scale: load it with --action-scale "
                f"{gain * action_scale:.3g}, or export it with its actions {words} and the "
                "previous action scaled back"
            )
            yield Correction(
                "action_scale", change, fix, rarity, _scaling({_PREVIOUS: 1 / gain}), actions
            )
            yield Correction(
                "action_scale",
                f"{change}, also where it reads them back",
                "the export scales the actions, which the robot does itself: take that factor out",
                Rarity(rarity + 1),
                actions=actions,
            )
    for gain, words in _both_ways(_DEGREES):
        blocks = dict.fromkeys((_POSITIONS, _VELOCITIES, _PREVIOUS), 1 / gain)
        change = f"its actions are {words}, and the joint angles that it reads are scaled to match"
        fix = "export it to take and give radians, not degrees"
        yield Correction(
            "action_scale", change, fix, KNOWN, _scaling(blocks), Rewiring.of(_JOINTS, gain)
        )


def _block_scales() -> Iterator[Correction]:
    for block, (unit, usual) in _BLOCKS.items():
        name = block if block == "gravity" else f"the {block}"
        verb = "are" if block.endswith("s") else "is"
        factors = {f: r for f, r in _ANY_BLOCK.items() if (block, f) != ("gravity", 10)}
        for factor, rarity in (factors | dict.fromkeys(usual, USUAL)).items():
            for gain, words in _both_ways(factor):
                note = " (degrees and radians are mixed up)" if factor == _DEGREES else ""
                fix = f"the robot gives {name} as {unit}{note}: export it with that input {words}"
                change = f"{name} {verb} {words}"
                yield Correction("observation_scale", change, fix, rarity, _scaling({block: gain}))
    yield Correction(
        "observation_scale",
        "gravity is reversed in sign and multiplied by 9.81",
        "it was trained on an accelerometer: export it to take gravity as (0, 0, -1) when upright",
        KNOWN,
        _scaling({"gravity": -9.81}),
    )
    yield Correction(
        "observation_scale",
        "gravity is reversed in sign and divided by 9.81",
        "the export turns gravity into an accelerometer's reading: take that factor out",
        KNOWN,
        _scaling({"gravity": -1 / 9.81}),
    )
    for words, habit in _HABITS.items():
        scaling = _scaling(habit)
        fix = "the robot scales no input: put the training's scales inside the export, just once"
        change = f"the observation is multiplied by {words}"
        yield Correction("observation_scale", change, fix, KNOWN, scaling)
        change = f"the observation is divided by {words}"
        yield Correction("observation_scale", change, fix, KNOWN, scaling.inverse())


def _group_scales() -> Iterator[Correction]:
    for subject, (unit, powers) in _GROUPS.items():
        for factor in 4, 10, _DEGREES, 100, 1000:
            for gain, words in _both_ways(factor):
                inputs = _scaling({block: np.power(float(gain), p) for block, p in powers.items()})
                fix = f"on the robot {subject} in {unit}: export it with that input {words}"
                yield Correction("observation_scale", f"{subject} {words}", fix, RARE, inputs)


def _zeros(action_scale: float) -> Iterator[Correction]:
    fix = "export it to take and give angles relative to the home pose, not absolute ones"
    for sign, to, back in (1, "added to", "taken from"), (-1, "taken from", "added to"):
        reads = Rewiring.of(_JOINTS, shift=sign * _HOME).within(_POSITIONS)
        in_inputs = f"the home pose is {to} the joint positions"
        yield Correction("absolute_angles", in_inputs, fix, USUAL, reads)
        # An absolute action is an angle as it stands, or only once the robot has scaled it.
        scale = action_scale or 1.0
        for gain, offset, rarity in (
            (1, 1, USUAL),
            (1, 1 / scale, KNOWN),
            (1 / scale, 1 / scale, RARE),
        ):
            actions = Rewiring.of(_JOINTS, gain, -sign * offset * _HOME)
            for previous in actions.inverse().within(_PREVIOUS), SAME_INPUTS:
                change = f"the home pose is {back} its actions"
                yield Correction("absolute_angles", change, fix, rarity, previous, actions)
                change = f"{in_inputs}, and {back} its actions"
                yield Correction(
                    "absolute_angles", change, fix, rarity, previous.then(reads), actions
                )
