"""Times networks as the tick meets them: one step a period, on a CPU that slept in between."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from duckboard.policy.network import Floats, open_network, standing_observation
from duckboard.policy.runtime import LEVELS, PRODUCTION, SessionTuning
from duckboard.policy.verdict import Verdict
from duckboard.protocol.jsonrpc import Json
from duckboard.protocol.state import State
from duckboard.replay.rehearsal import percentiles, replay
from duckboard.replay.trace import Step

BUS_MS = 8.0  # the longest that a read of the servos and the IMU is known to take
_TIGHT_SHARE = 0.25  # of the period; a hot board throttles
# Less than either is noise, or of no use to a 20 ms tick.
_WORTHWHILE_SHARE, _WORTHWHILE_MS = 0.1, 0.05
_GUARD_EVERY_S = 0.25
RIVALS = (
    *(replace(PRODUCTION, threads=threads) for threads in (2, 4)),
    *(replace(PRODUCTION, level=level) for level in LEVELS if level != PRODUCTION.level),
)


class Timing(Struct, frozen=True):
    tuning: SessionTuning
    latency_ms: dict[str, float]
    cpu_ms: float
    """For each period, of all threads: a pool spins while it waits."""
    late_ms: list[float]
    actions: Floats


class Bench(Struct, frozen=True):
    hz: float
    steps: int
    guard: Callable[[], object]
    """Raises to end the measurement."""
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep

    def time(self, verdict: Verdict, tuning: SessionTuning = PRODUCTION) -> Timing:
        self.guard()
        late_ms: list[float] = []
        with contextlib.closing(open_network(verdict, tuning=tuning)) as network:
            cpu_s = time.process_time()
            rehearsal = replay(network, self._paced(late_ms), feed_back=True)
            cpu_ms = 1000 * (time.process_time() - cpu_s) / self.steps
        return Timing(tuning, rehearsal.latency_ms, cpu_ms, late_ms, rehearsal.actions)

    def _paced(self, late_ms: list[float]) -> Iterator[Step]:
        step = Step(standing_observation())
        guarded = deadline = self.clock()
        for _ in range(self.steps):
            if self.clock() - guarded >= _GUARD_EVERY_S:
                self.guard()
                guarded = self.clock()
            # A slow step is latency, and must not count again as a late wake-up.
            deadline = max(deadline + 1 / self.hz, now := self.clock())
            self.sleep(deadline - now)
            late_ms.append(max(0, 1000 * (self.clock() - deadline)))
            yield step


def loop_jitter_ms(states: Sequence[State], hz: float) -> dict[str, float] | None:
    """How far the daemon's periods were from their nominal length."""
    periods = np.diff([state.t for state in states if np.isfinite(state.t)])
    return percentiles(1000 * np.abs(periods - 1 / hz)) if periods.size else None


def budget(hz: float, step_ms: float, jitter_ms: float) -> Json:
    period_ms = 1000 / hz
    left_ms = period_ms - BUS_MS - step_ms - jitter_ms
    verdict = "too slow" if left_ms < 0 else "tight" if left_ms < _TIGHT_SHARE * period_ms else "ok"
    return {
        "period_ms": period_ms,
        "bus_ms": BUS_MS,
        "step_ms": step_ms,
        "jitter_ms": jitter_ms,
        "left_ms": left_ms,
        "verdict": verdict,
    }


def judge_tunings(timings: Sequence[Timing]) -> Json:
    """A rival wins if its median beats every run of the pinned settings, with no worse a tail."""
    pinned = [timing for timing in timings if timing.tuning == PRODUCTION]
    median = min(timing.latency_ms["p50"] for timing in pinned)
    tail = max(timing.latency_ms["p99"] for timing in pinned)
    to_beat = median - max(_WORTHWHILE_SHARE * median, _WORTHWHILE_MS)
    rows = [
        {
            "threads": timing.tuning.threads,
            "level": timing.tuning.level,
            "pinned": timing.tuning == PRODUCTION,
            "latency_ms": timing.latency_ms,
            "cpu_ms": timing.cpu_ms,
            "max_action_difference": float(np.abs(timing.actions - pinned[0].actions).max()),
            "faster": timing.latency_ms["p50"] < to_beat and timing.latency_ms["p99"] <= tail,
        }
        for timing in timings
    ]
    return {"confirmed": not any(row["faster"] for row in rows), "settings": rows}
