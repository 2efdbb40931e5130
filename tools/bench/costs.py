"""What the agent costs. Each round runs it, then the floors, one at a time."""

import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from duckboard.config.settings import SLOTS
from duckboard.policy.known_files import FILE_NAME
from duckboard.slots.history_file import backup_file, history_file
from tools.bench.programs import DUCKBOARD, Agent, BenchmarkFailed, Floor, loaded_agent
from tools.bench.robot import write_unknown
from tools.bench.rows import Row
from tools.bench.timing import p99_period_error_ms, rate_error_percent
from tools.host.programs import progress

Samples = defaultdict[str, list[float]]
_LOADS = 8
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
    floor["first_memory"], floor["first_start"] = floor["memory"], floor["start"]
    floor["cold_load"] = floor["known_load"] = floor["load"]

    def row(key: str, title: str, unit: str, **reach: float) -> Row:
        return Row(key, title, unit, own[key], floor[key], usual[key], **reach)

    return [
        row("start", "Start to all slots loaded, on known files", "ms", times=2),
        row("first_start", "The same, on unknown files", "ms"),
        row("memory", "PSS from the start on, with seven known files", "MB", times=1.5),
        row("first_memory", "The same, while the gate's helper is up", "MB"),
        row("cpu", "CPU while walking", "% of a core", times=2),
        row("load", "`robot.loadPolicy` answer, for an unknown file", "ms", times=3),
        row("cold_load", "The same, when the helper must start first", "ms"),
        row("known_load", "The same, for a known file", "ms"),
        row("doctor", "`doctor`, beside `check`", "ms", times=3),
        row("status", "`status`, beside starting Python and importing click", "ms", times=2),
    ], usual


def _sample_agent(folder: Path, window_s: float, own: Samples, floor: Samples) -> None:
    # The last round's loads would still be on probation, which keeps the gate's helper up.
    for path in history_file(folder).path, backup_file(folder).path, folder / FILE_NAME:
        path.unlink(missing_ok=True)
    with loaded_agent(folder) as agent:
        own["first_start"].append(1000 * (time.monotonic() - agent.began))
        own["first_memory"].append(agent.pss_mb())
    with loaded_agent(folder) as agent:
        own["start"].append(1000 * (time.monotonic() - agent.began))
        at_start_mb = agent.pss_mb()
        agent.walk()
        own["cpu"].append(agent.cpu_percent(window_s))
        own["memory"].append(max(at_start_mb, agent.pss_mb()))
        if not agent.walks():
            raise BenchmarkFailed("a robot that walked throughout", "one that stopped")
        pairs = [
            (_command_ms("status", f"--socket={agent.socket}"), _click_ms())
            for _ in range(_STATUSES)
        ]
        own["status"].append(median(status for status, _ in pairs))
        floor["status"].append(median(click for _, click in pairs))
        usual = folder / "kick_left.onnx"
        unknown, known = [], []
        for turn in range(_LOADS):
            unknown.append(_load_ms(agent, write_unknown(folder, turn)))
            known.append(_load_ms(agent, usual))
        own["cold_load"].append(unknown[0])
        own["load"].append(median(unknown[1:]))
        own["known_load"].append(median(known))
        own["doctor"].append(_command_ms("doctor", f"--socket={agent.socket}", *agent.files))
        floor["doctor"].append(_command_ms("check", *agent.files))


def _load_ms(agent: Agent, path: Path) -> float:
    began = time.monotonic()
    agent.client.load_policy("kick_left", str(path))
    answered = time.monotonic()
    agent.settle()
    return 1000 * (answered - began)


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
