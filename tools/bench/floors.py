"""The least that each job takes: `python floors.py JOB FILE...`, with no duckboard on the way.

Each job prints an empty line once it is ready, and its result as JSON when it ends.
"""

import contextlib
import functools
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

_PERIOD_S = 0.02
_FORKS = 10
_FEED = {"obs": np.zeros((1, 61), np.float32)}
_IMU, _SERVOS = 200, [*range(20, 25), *range(30, 35), *range(10, 15)]
_TORQUE_ENABLE, _PRESENT_PWM = 64, 124
_RAD_PER_COUNT, _RAD_S_PER_COUNT = 0.001534, 0.02398


def pinned(path: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_LAYOUT
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def bare(path: str) -> object:
    return _on_deadlines(functools.partial(pinned(path).run, None, _FEED))


def bus(path: str, port: str) -> object:
    """One fast sync read, the joints into the observation, the network, and one sync write."""
    import rustypot

    session, wire = pinned(path), rustypot.Xl330PyController(port, 1_000_000, 0.03)
    wire.set_fast_sync_read(True)
    wire.sync_write_raw_data(_SERVOS, _TORQUE_ENABLE, [[1]] * len(_SERVOS))
    devices, observation, goals = [_IMU, *_SERVOS], _FEED["obs"][0], np.zeros(len(_SERVOS))

    def tick() -> None:
        try:
            blocks = wire.sync_read_raw_data(devices, _PRESENT_PWM, 12)
        except RuntimeError:  # a lost read, which the agent also outlives
            return
        counts = np.frombuffer(b"".join(map(bytes, blocks)), "<i4").reshape(-1, 3)[1:15]
        observation[6:20] = (counts[:, 2] - 2048) * _RAD_PER_COUNT
        observation[20:34] = counts[:, 1] * _RAD_S_PER_COUNT
        goals[:14] = session.run(None, _FEED)[0][0]
        wire.sync_write_goal_position(_SERVOS, goals.tolist())

    return _on_deadlines(tick)


def _on_deadlines(tick: Callable[[], object]) -> object:
    """Absolute deadlines, at the tick's priority and by its rule for a missed one."""
    starts, missed = [], 0
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
    with contextlib.suppress(KeyboardInterrupt):
        print(flush=True)
        deadline = time.monotonic()
        while True:
            starts.append(now := time.monotonic())
            missed += (lost := int((now - deadline) / _PERIOD_S))
            tick()
            deadline += (1 + lost) * _PERIOD_S
            time.sleep(max(deadline - time.monotonic(), 0))
    return {"starts": starts, "missed": missed}


def usual(path: str) -> object:
    """Default options, and a sleep for what is left of the period."""
    session, starts = onnxruntime.InferenceSession(path), []
    with contextlib.suppress(KeyboardInterrupt):
        print(flush=True)
        while True:
            starts.append(now := time.monotonic())
            session.run(None, _FEED)
            time.sleep(max(_PERIOD_S - (time.monotonic() - now), 0))
    return {"starts": starts}


def start(*paths: str) -> object:
    sessions = [pinned(path) for path in paths]
    print(flush=True)
    return {"opened": len(sessions)}


def fork(path: str) -> object:
    print(flush=True)
    seconds = []
    for _ in range(_FORKS):
        began = time.monotonic()
        if (child := os.fork()) == 0:
            pinned(path)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            sys.exit(f"{path} did not open")
        seconds.append(time.monotonic() - began)
    return {"seconds": seconds}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
