"""Real-time priority for the tick, and for the threads whose interpreter lock it may wait for.

On a busy CPU, an ordinary thread is put aside while it holds that lock, and the tick with it.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable

TICK_PRIORITY = 50
_OTHERS_PRIORITY = 1
# Past this share of a core, as under a flood of requests, they are ordinary threads again: Linux
# pauses real-time ones for 50 ms once they have filled a second.
_MOST_CPU = 0.6


class Priorities:
    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        cpu_clock: Callable[[], float] = time.process_time,
    ) -> None:
        self._clock, self._cpu_clock = clock, cpu_clock
        self._looked_at = clock(), cpu_clock()
        self._tick: threading.Thread | None = None

    def raise_tick(self) -> None:
        """Called on the tick's thread. Raises OSError where the system refuses."""
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(TICK_PRIORITY))
        self._tick = threading.current_thread()

    def adjust_others(self) -> None:
        """Called a few times a second."""
        then, cpu_then = self._looked_at
        self._looked_at = now, cpu_now = self._clock(), self._cpu_clock()
        if not self._tick:
            return
        calm = cpu_now - cpu_then < _MOST_CPU * (now - then)
        policy, level = (os.SCHED_RR, _OTHERS_PRIORITY) if calm else (os.SCHED_OTHER, 0)
        # The gate's helper, which meets unknown files, must not inherit it.
        policy |= os.SCHED_RESET_ON_FORK
        for thread in threading.enumerate():
            if thread is not self._tick and thread.native_id:
                with contextlib.suppress(OSError):  # it has just ended
                    os.sched_setscheduler(thread.native_id, policy, os.sched_param(level))
