"""A policy that is ready to step, on buffers that never move."""

import math
import time
from functools import partial
from typing import Any

import numpy as np
from numpy import isfinite  # `np.isfinite` would be looked up slowly on each tick
from numpy.typing import NDArray

from duckboard.allocator import release_memory
from duckboard.errors import Notice
from duckboard.model.declarations import read_declared
from duckboard.model.errors import StepFault
from duckboard.model.file import Model, read_unchanged
from duckboard.policy.contract import OBSERVATION, STATE_INPUTS, STATE_OUTPUTS, read_contract
from duckboard.policy.runtime import (
    PRODUCTION,
    Session,
    SessionTuning,
    is_out_of_memory,
    one_line,
    open_session,
)
from duckboard.policy.verdict import Verdict
from duckboard.robot import (
    ACTION_WIDTH,
    CONTROL_HZ,
    OBSERVATION_BLOCKS,
    OBSERVATION_WIDTH,
    UPRIGHT_GRAVITY,
)

Floats = NDArray[np.float32]
_STEP_SHARE = 0.6  # of a tick; the bus may need the other 8 ms of 20
_TIMED_STEPS = 5
_WARM_UP_CPU_S = 1.0  # a very slow model needs no five steps to show it


def standing_observation() -> Floats:
    """Upright, still, at the home pose, with no command."""
    observation = np.zeros(OBSERVATION_WIDTH, np.float32)
    observation[OBSERVATION_BLOCKS["gravity"]] = UPRIGHT_GRAVITY
    return observation


class Network:
    """One thread at a time may use it."""

    def __init__(self, model: Model, session: Session) -> None:
        contract = read_contract(model, session.get_inputs(), session.get_outputs())
        self.path = model.path
        self.digest = model.digest
        self.recurrent = contract.state_shape is not None
        self.warnings: tuple[Notice, ...] = ()
        self.step_ms: float | None = None  # known after the warm-up
        self.declared = read_declared(model)
        state_size = 2 * math.prod(contract.state_shape) if contract.state_shape else 0
        self.state: Floats = np.zeros(state_size, np.float32)

        # All that must be finite lies in one array, so that one call checks it.
        self._values = np.zeros(OBSERVATION_WIDTH + ACTION_WIDTH + state_size, np.float32)
        self.observation, self._actions, self._next_state = np.split(
            self._values, [OBSERVATION_WIDTH, OBSERVATION_WIDTH + ACTION_WIDTH]
        )
        self._finite_bytes = bytearray(self._values.size)
        self._finite = np.frombuffer(self._finite_bytes, np.bool_)

        self._binding = binding = session.io_binding()
        # The public method only adds checks for WebGPU. With RunOptions, 1.32 takes far longer.
        self._run: Any = partial(session._sess.run_with_iobinding, binding._iobinding, None)
        binding.bind_input(OBSERVATION, *_address(self.observation[None]))
        binding.bind_output(contract.action_output, *_address(self._actions[None]))
        if shape := contract.state_shape:
            for name, half in zip(STATE_INPUTS, self.state.reshape(2, *shape), strict=True):
                binding.bind_input(name, *_address(half))
            for name, half in zip(STATE_OUTPUTS, self._next_state.reshape(2, *shape), strict=True):
                binding.bind_output(name, *_address(half))

    def reset(self) -> None:
        self.state.fill(0)

    def step(self, observation: NDArray[np.floating[Any]]) -> Floats:
        """The actions, in an array that the next step overwrites. A failure zeroes the state."""
        with np.errstate(all="ignore"):  # what overflows is refused as not finite
            self.observation[...] = observation
        return self.run()

    def run(self) -> Floats:
        """As `step`, on what the caller has written into `observation`."""
        try:
            self._run()
        except Exception as error:  # noqa: BLE001  (onnxruntime's share no narrower base)
            raise self._failed_step(error) from None
        isfinite(self._values, self._finite)
        if 0 in self._finite_bytes:  # a memchr, far cheaper than ndarray.all
            raise self._failed_step()
        if self.recurrent:
            self.state[...] = self._next_state
        return self._actions

    def warm_up(self, hz: float = CONTROL_HZ) -> None:
        """Pay for the first step now, and time the next in CPU time, which load does not add to."""
        observation = standing_observation()
        self.step(observation)
        times: list[float] = []
        while len(times) < _TIMED_STEPS and sum(times) < _WARM_UP_CPU_S:
            start = time.thread_time()
            self.step(observation)
            times.append(time.thread_time() - start)
        self.reset()
        median_ms, tick_ms = 1000 * sorted(times)[len(times) // 2], 1000 / hz
        self.step_ms = median_ms
        if median_ms > _STEP_SHARE * tick_ms:
            text = (
                f"a step takes {median_ms:.1f} ms on this machine, too slow for the "
                f"{tick_ms:.3g} ms tick, which must also read the servos: use a smaller network"
            )
            self.warnings = (Notice("policy.slow", text),)

    def close(self) -> None:
        """Free the session now and return its pages. Too slow for the tick; no step may follow."""
        self._run = self._binding = None
        release_memory()

    def _failed_step(self, error: Exception | None = None) -> StepFault:
        fault = self._diagnose(error)
        self.reset()
        self._values.fill(0)  # the caller may still hold the actions
        return fault

    def _diagnose(self, error: Exception | None) -> StepFault:
        for block, span in OBSERVATION_BLOCKS.items():
            if found := _first_non_finite(self.observation[span], span.start):
                return StepFault(
                    f"the observation is not finite in its {block} block: {found}",
                    expected=f"{OBSERVATION_WIDTH} finite numbers",
                    found=found,
                    fix=f"the model is not the cause: check the source of the {block} block",
                )
        if error is not None and is_out_of_memory(error):
            return StepFault(
                "onnxruntime ran out of memory in a step",
                expected="a step that takes a small part of the board's 1 GB",
                found=one_line(error),
                fix="do not load this file: export it again, without huge tensors",
                path=self.path,
            )
        if error is not None:
            return StepFault(
                f"fails when it runs: {one_line(error)}",
                expected=f"{ACTION_WIDTH} actions for each observation",
                found=one_line(error),
                fix="export it again, with a batch of 1, and run the export before copying it",
                path=self.path,
            )
        what, found = "actions", _first_non_finite(self._actions)
        if not found:
            what, found = "state", _first_non_finite(self._next_state)
        return StepFault(
            f"gives non-finite {what} for a finite observation: {found}",
            expected=f"finite {what}",
            found=found,
            fix="look for diverged weights, or a normaliser that divides by zero, and export again",
            path=self.path,
        )


def open_network(
    verdict: Verdict, *, hz: float = CONTROL_HZ, tuning: SessionTuning = PRODUCTION
) -> Network:
    """Open, in this process, the very bytes that passed the gate, and warm them up."""
    try:
        return warm_network(read_unchanged(verdict.path, verdict.digest, verdict.root), hz, tuning)
    finally:
        release_memory()  # opening takes several times the model's size


def warm_network(model: Model, hz: float, tuning: SessionTuning = PRODUCTION) -> Network:
    network = Network(model, open_session(model, tuning))
    network.warm_up(hz)
    return network


def _address(buffer: Floats) -> tuple[object, ...]:
    return "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data


def _first_non_finite(values: Floats, first_index: int = 0) -> str:
    bad = np.flatnonzero(~np.isfinite(values))
    return f"{values[bad[0]]} at index {first_index + bad[0]}" if bad.size else ""
