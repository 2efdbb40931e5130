"""What a network does over many steps, and how fast. It moves nothing."""

import time
from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field
from numpy.typing import ArrayLike, NDArray

from duckboard.errors import Notice
from duckboard.model.errors import StepFault
from duckboard.model.metadata import JOINT_ORDER
from duckboard.policy.network import Floats, Network, standing_observation
from duckboard.replay.trace import Step
from duckboard.robot import ACTION_WIDTH, CONTROL_HZ, OBSERVATION_BLOCKS

STANDING_STEPS = 1000
TICK_MS = 1000 / CONTROL_HZ
WILD_ACTION = 10  # over three times a joint's whole reach from its middle
_PERCENTILES = {"p50": 50, "p95": 95, "p99": 99, "max": 100}


class Rehearsal(Struct, frozen=True):
    actions: Floats  # one row for each step
    step_ms: NDArray[np.float64]
    failures: dict[int, str] = field(default_factory=dict)  # by step; its actions are NaN

    @property
    def latency_ms(self) -> dict[str, float]:
        return percentiles(self.step_ms)

    @property
    def late_steps(self) -> int:
        return int(np.count_nonzero(self.step_ms > TICK_MS))

    @property
    def warnings(self) -> tuple[Notice, ...]:
        sizes = np.nan_to_num(np.abs(self.actions))
        if not sizes.size or sizes.max() <= WILD_ACTION:
            return ()
        step, joint = divmod(int(sizes.argmax()), ACTION_WIDTH)
        text = (
            f"its actions are wild: {JOINT_ORDER[joint]} reaches {self.actions[step, joint]:,.6g} "
            f"at step {step}, expected within ±{WILD_ACTION}: check that the normaliser is in the "
            "export, and run `duckboard trial`"
        )
        return (Notice("policy.wild_actions", text),)


def percentiles(values: ArrayLike) -> dict[str, float]:
    """Each is a value that occurred."""
    return {
        name: float(np.percentile(np.asarray(values), rank, method="inverted_cdf"))
        for name, rank in _PERCENTILES.items()
    }


def replay(
    network: Network, steps: Iterable[Step], *, feed_back: bool = False, keep_going: bool = False
) -> Rehearsal:
    """Step from the network's present state. `feed_back` shows each step the last one's actions."""
    actions, step_ms = [np.zeros(ACTION_WIDTH, np.float32)], []
    failures = {}
    for index, (observation, reset, state) in enumerate(steps):
        if reset:
            network.reset()
        elif state is not None:
            network.state[...] = state
        if feed_back:
            observation = observation.copy()
            observation[OBSERVATION_BLOCKS["previous action"]] = actions[-1]
        start = time.perf_counter()
        try:
            answer = network.step(observation)
        except StepFault as fault:
            if not keep_going:
                fault.message = f"step {index}: {fault.message}"
                raise
            failures[index], answer = fault.message, np.full(ACTION_WIDTH, np.nan, np.float32)
        step_ms.append(1000 * (time.perf_counter() - start))
        actions.append(answer.copy())
    return Rehearsal(np.array(actions)[1:], np.array(step_ms), failures)


def replay_standing(network: Network) -> Rehearsal:
    """A robot held upright at its home pose, which sees only its own previous action change."""
    return replay(network, [Step(standing_observation())] * STANDING_STEPS, feed_back=True)
