"""What `duckboard fit` costs for half a minute of walking, beside a bare replay of it."""

import json
import re
import time
from pathlib import Path

import numpy as np
import psutil

from duckboard.bodies.twin.figures import NOMINAL
from duckboard.bodies.twin.flock import Flock
from duckboard.recording.file import load_recording
from duckboard.robot import CONTROL_HZ, POLICY_JOINTS
from duckboard.trial.run.runner import LANES
from tools.bench.programs import DUCKBOARD, MB, BenchmarkFailed
from tools.bench.rows import Row
from tools.bench.walk import record_walk

_POLL_S = 0.1


def measure_fit(folder: Path) -> list[Row]:
    walk = record_walk(folder / "twin")
    answer, peak_mb = folder / "answer.json", 0.0
    with (
        answer.open("wb") as out,
        psutil.Popen([*DUCKBOARD, "fit", walk, "--json"], stdout=out) as fit,
    ):
        # A child's own account of its peak would include this process's, from before its exec.
        while fit.status() != psutil.STATUS_ZOMBIE:
            peaks_kb = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{fit.pid}/status").read_text())
            peak_mb = max([peak_mb, *(int(kb) * 1024 / MB for kb in peaks_kb)])
            time.sleep(_POLL_S)
        cpu_s = sum(fit.cpu_times()[:4])
    require_whole_fit(answer.read_text())
    title = "A fit of 30 s, beside a bare replay"
    return [
        Row("fit", title, "s of CPU", [cpu_s], [_bare_replay_s(walk)], times=300),
        Row("fit_memory", "That fit's peak RSS", "MB", [peak_mb], plus=300),
    ]


def require_whole_fit(answer: str) -> None:
    if not json.loads(answer or "{}").get("good"):
        raise BenchmarkFailed("a good fit", repr(answer[:500]))


def _bare_replay_s(walk: Path) -> float:
    """For each of many twins, so that Python's share is as small as it can be."""
    targets = load_recording(walk).ticks["targets"][:, POLICY_JOINTS]
    flock, everyone = Flock([NOMINAL] * LANES), np.arange(LANES)
    began = time.process_time()
    for row, each in enumerate(targets):
        if row % (CONTROL_HZ // 2) == 0:
            flock.reset(everyone)  # replayed targets do not balance, and a fallen body costs more
        flock.targets[:] = each
        flock.tick()
    return (time.process_time() - began) / LANES
