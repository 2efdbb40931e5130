"""What a network's outputs show with no physics, such as causes that no correction mends."""

import numpy as np

from duckboard import robot
from duckboard.model.errors import StepFault
from duckboard.policy.network import Floats, Network, standing_observation
from duckboard.trial.results import Cause

_PROBES = 4
_UNMOVED = 1e-6
_TWIST = robot.OBSERVATION_BLOCKS["twist command"]
# How far each sensor swings in a gait.
_SWINGS = {"gyro": 1.0, "gravity": 0.1, "joint positions": 0.1, "joint velocities": 1.5}
_NORMALISER = (
    "One possible cause is a missing observation normaliser; others are several mistakes at once, "
    "or training on another robot"
)
_EXPORT_WHOLE = "export it with the normaliser's mean and deviation inside the graph"
NOTHING_HELPS = Cause(
    "no_correction",
    f"no correction helps: none of the usual mistakes, put right, makes it pass. {_NORMALISER}",
    f"{_EXPORT_WHOLE}; to try it on the robot that it was trained on, give --model",
)
NONE_IN_A_SHORT_SEARCH = Cause(
    "no_correction",
    f"a short search found no correction that helps. {_NORMALISER}",
    f"run `duckboard trial --explain` on it, which tries far more; or {_EXPORT_WHOLE}",
)


def constant_output(network: Network) -> Cause | None:
    answers = _answers(network, _observations())
    if answers is None or np.ptp(answers, axis=0).max() > _UNMOVED:
        return None
    what = "all zero" if np.abs(answers).max() <= _UNMOVED else "constant"
    return Cause(
        "constant_output",
        f"its actions are {what}, whatever it observes",
        "the export has lost its weights or its input: load the trained checkpoint before "
        "exporting, and check that the graph is traced from `obs`",
    )


def ignored_commands(network: Network) -> Cause | None:
    seen = _observations()
    commanded = seen.copy()
    commanded[:, _TWIST] += 0.3
    before, after = _answers(network, seen), _answers(network, commanded)
    if before is None or after is None or np.abs(after - before).max() > _UNMOVED:
        return None
    return Cause(
        "ignores_commands",
        "it ignores the twist command: its actions are the same whatever is asked",
        f"wire obs[{_TWIST.start}:{_TWIST.stop}] to the network in the export; if it was trained "
        "only to stand, try it with --slot stand",
    )


def lopsidedness(network: Network) -> float:
    """How many times more its actions follow one sensor than another, of those that it uses."""
    seen = _observations()
    noise = np.random.default_rng(1).normal(size=seen.shape)
    before, responses = _answers(network, seen), []
    for block, swing in _SWINGS.items():
        swung, span = seen.copy(), robot.OBSERVATION_BLOCKS[block]
        swung[:, span] += swing * noise[:, span]
        if before is not None and (after := _answers(network, swung)) is not None:
            responses.append(float(np.linalg.norm(after - before)))
    used = [response for response in responses if response > _UNMOVED]
    return max(used) / min(used) if used else 1.0


def _observations() -> Floats:
    noise = np.random.default_rng(0).normal(0, 0.1, (_PROBES, robot.OBSERVATION_WIDTH))
    return (standing_observation() + noise).astype(np.float32)


def _answers(network: Network, observations: Floats) -> Floats | None:
    network.reset()
    try:
        return np.array([network.step(each).copy() for each in observations])
    except StepFault:
        return None
