"""What a network's outputs show with no physics, such as causes that no correction mends."""

import numpy as np

from duckboard import robot
from duckboard.model.errors import StepFault
from duckboard.policy.network import Floats, Network, standing_observation
from duckboard.trial.results import Cause

_PROBES = 4
_UNMOVED = 1e-6
_TWIST = robot.OBSERVATION_BLOCKS["twist command"]
_COMMANDS = {0: "forward (vx)", 2: "turn (vyaw)"}  # a sound gait may ignore sideways
# How far each sensor swings in a gait.
_SWINGS = {"gyro": 1.0, "gravity": 0.1, "joint positions": 0.1, "joint velocities": 1.5}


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
    ignored = [
        name
        for axis, name in _COMMANDS.items()
        if _response(network, _TWIST.start + axis, 0.3) == 0
    ]
    if not ignored:
        return None
    what = "twist" if len(ignored) == len(_COMMANDS) else ignored[0]
    return Cause(
        "ignores_commands",
        f"it ignores the {what} command: its actions are the same whatever is asked",
        f"wire obs[{_TWIST.start}:{_TWIST.stop}] to the network in the export",
    )


def ignored_sensors(network: Network) -> Cause | None:
    ignored = [block for block, response in _responses(network).items() if response == 0]
    if not ignored:
        return None
    spans = (robot.OBSERVATION_BLOCKS[block] for block in ignored)
    return Cause(
        "ignores_sensors",
        f"it ignores part of the observation ({', '.join(ignored)}): its actions are the same "
        "whatever that reads",
        f"unless it was trained so, wire {', '.join(f'obs[{s.start}:{s.stop}]' for s in spans)} "
        "to the network in the export",
    )


def lopsidedness(network: Network) -> float:
    """How many times more its actions follow one sensor than another, of those that it uses."""
    used = [response for response in _responses(network).values() if response]
    return max(used) / min(used) if used else 1.0


def _responses(network: Network) -> dict[str, float | None]:
    return {
        block: _response(network, robot.OBSERVATION_BLOCKS[block], swing)
        for block, swing in _SWINGS.items()
    }


def _response(network: Network, columns: slice | int, swing: float) -> float | None:
    """How far its actions move when those inputs do. None where a step fails."""
    seen = _observations()
    swung = seen.copy()
    swung[:, columns] += swing * np.random.default_rng(1).normal(size=seen.shape)[:, columns]
    before, after = _answers(network, seen), _answers(network, swung)
    if before is None or after is None:
        return None
    response = float(np.linalg.norm(after - before))
    return response if response > _UNMOVED else 0.0


def _observations() -> Floats:
    noise = np.random.default_rng(0).normal(0, 0.1, (_PROBES, robot.OBSERVATION_WIDTH))
    return (standing_observation() + noise).astype(np.float32)


def _answers(network: Network, observations: Floats) -> Floats | None:
    network.reset()
    try:
        return np.array([network.step(each).copy() for each in observations])
    except StepFault:
        return None
