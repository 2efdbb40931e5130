"""What the agent costs. Each round runs it, then the floors, one at a time."""

import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from duckboard.config.settings import SLOTS
from duckboard.slots.history_file import backup_file, history_file
from tools.bench.programs import DUCKBOARD, BenchmarkFailed, Floor, loaded_agent
from tools.bench.robot import SPARES
from tools.bench.rows import Row
from tools.bench.timing import p99_period_error_ms, rate_error_percent
from tools.host.programs import progress

Samples = defaultdict[str, list[float]]
_LOADS = 10
_STATUSES = 7


def measure_costs(folder: Path, rounds: int, window_s: float) -> tuple[list[Row], Samples]:
    """Also returns the usual loop's samples, since it takes a whole core and must run alone."""
    own: Samples = defaultdict(list)
    floor: Samples = defaultdict(list)
    usual: Samples = defaultdict(list)
    for number in range(1, rounds + 1):
        progress(f"costs: round {number} of {rounds}")
        _sample_agent(folder, window_s, own, floor)
        _sample_loop("bare", folder, window_s, floor)
        _sample_loop("usual", folder, window_s, usual)
        with closing(Floor("start", *(folder / f"{slot}.onnx" for slot in SLOTS))) as start:
            floor["start"].append(1000 * start.ready_s)
            start.result()
        with closing(Floor("fork", folder / "walk.onnx")) as forks:
            floor["load"].append(1000 * median(forks.result()["seconds"]))
    floor["busy_memory"], floor["cold_load"] = floor["memory"], floor["load"]

    def row(key: str, title: str, unit: str, **reach: float) -> Row:
        return Row(key, title, unit, own[key], floor[key], usual[key], **reach)

    return [
        row("cpu", "CPU while walking, all processes", "% of a core", times=2),
        row("memory", "PSS with seven slots, all processes", "MB", times=1.6),
        row("busy_memory", "The same, while the gate's helper is up", "MB"),
        row("load", "`robot.loadPolicy` answer", "ms", times=3),
        row("cold_load", "The same, when the helper must start first", "ms"),
        row("start", "Start to all slots loaded", "ms", times=2),
        row("doctor", "`doctor`, beside `check`", "ms", times=3),
        row("status", "`status`, beside starting Python and importing click", "ms", times=2),
    ], usual


def _sample_agent(folder: Path, window_s: float, own: Samples, floor: Samples) -> None:
    # The last round's loads would still be on probation, which keeps the gate's helper up.
    for file in history_file(folder), backup_file(folder):
        file.path.unlink(missing_ok=True)
    with loaded_agent(folder) as agent:
        own["start"].append(1000 * (time.monotonic() - agent.began))
        own["busy_memory"].append(agent.pss_mb())
        agent.wait_until("no idle helper", lambda: not agent.has_children())
        agent.walk()
        own["cpu"].append(agent.cpu_percent(window_s))
        own["memory"].append(agent.pss_mb())
        if not agent.walks():
            raise BenchmarkFailed("a robot that walked throughout", "one that stopped")
        pairs = [
            (_command_ms("status", f"--socket={agent.socket}"), _click_ms())
            for _ in range(_STATUSES)
        ]
        own["status"].append(median(status for status, _ in pairs))
        floor["status"].append(median(click for _, click in pairs))
        answers = []
        for turn in range(_LOADS):
            name = SPARES[turn % len(SPARES)] if turn < _LOADS - 1 else "kick_left"
            began = time.monotonic()
            agent.client.load_policy("kick_left", f"{folder}/{name}.onnx")
            answers.append(1000 * (time.monotonic() - began))
            agent.settle()
        own["cold_load"].append(answers[0])
        own["load"].append(median(answers[1:]))
        own["doctor"].append(_command_ms("doctor", f"--socket={agent.socket}", *agent.files))
        floor["doctor"].append(_command_ms("check", *agent.files))


def _sample_loop(job: str, folder: Path, window_s: float, samples: Samples) -> None:
    with closing(Floor(job, folder / "walk.onnx")) as loop:
        samples["cpu"].append(loop.cpu_percent(window_s))
        samples["memory"].append(loop.pss_mb())
        starts = loop.stop()["starts"]
    samples["rate"].append(rate_error_percent(starts))
    samples["period"].append(p99_period_error_ms(starts))


def _click_ms() -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", "import click"], capture_output=True, check=True)
    return 1000 * (time.monotonic() - began)


def _command_ms(*arguments: str) -> float:
    began = time.monotonic()
    done = subprocess.run([*DUCKBOARD, *arguments], capture_output=True, text=True)
    # A workstation may well fail one of doctor's checks, which is still a whole run.
    if done.returncode > 1 or not done.stdout:
        raise BenchmarkFailed(f"a report from `duckboard {arguments[0]}`", done.stderr)
    return 1000 * (time.monotonic() - began)
