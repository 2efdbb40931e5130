"""The agent on the emulated bus, beside a bare loop of rustypot and `session.run`."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from duckboard.agent.loop.priority import TICK_PRIORITY
from duckboard.client.robot import Robot
from duckboard.protocol.changes import ChangeReport, Ticket
from duckboard.robot import CONTROL_HZ
from tools.bench.programs import (
    DUCKBOARD,
    PYTHON,
    Agent,
    BenchmarkFailed,
    Floor,
    Program,
    loaded_agent,
)
from tools.bench.robot import write_variant
from tools.bench.rows import Row
from tools.bench.timing import gaps_s, p99_ms
from tools.bench.walk import record_walk
from tools.host.programs import progress

_POLL_S = 0.1
_TRIES = 10


def measure_gap(folder: Path, rounds: int, window_s: float) -> list[Row]:
    """The two take turns on one bus, so that neither warms the other's caches."""
    own, floor, log = [], [], folder / "stopwatch.txt"
    timed = _instrumented(f"stopwatch={log}")

    def sample(agent: Agent | None = None) -> float:
        """A window is taken again if a busy host has starved the bus in it."""
        for _ in range(_TRIES):
            if agent:
                agent.walk()
            began = time.monotonic()
            time.sleep(window_s)
            gaps = gaps_s(log.read_text(), began)
            if len(gaps) > window_s * CONTROL_HZ / 2 and (not agent or agent.walks()):
                return p99_ms(gaps)
        raise BenchmarkFailed("a loop that ran throughout", f"none in {_TRIES} tries")

    with _served_bus(folder, folder / "wire") as port:
        for number in range(1, rounds + 1):
            progress(f"bus: round {number} of {rounds}")
            with loaded_agent(folder, port, timed) as agent:
                own.append(sample(agent))
                agent.client.relax()  # or its exit would first sit down
            with closing(Floor("bus", folder / "walk.onnx", port, python=timed)):
                floor.append(sample())
    title = "On the bus, p99 from the read's end to the write's start"
    return [Row("gap", title, "ms", own, floor, times=1.5, plus=0.2)]


def measure_pressure(folder: Path, seconds: float) -> list[Row]:
    walk = record_walk(folder / "twin")
    return [
        _missed_ticks(folder, walk, "pressure", PYTHON, seconds),
        _missed_ticks(folder, walk, "pressure_ordinary", _instrumented("ordinary"), seconds),
    ]


def _missed_ticks(
    folder: Path, walk: Path, key: str, python: tuple[str, ...], seconds: float
) -> Row:
    """The two tick at the same time, each on its own bus, so that both meet the same machine."""
    done = threading.Event()
    with ExitStack() as stack:
        port = stack.enter_context(_served_bus(folder, folder / key))
        floor_port = stack.enter_context(_served_bus(folder, folder / f"{key}_floor"))
        agent = stack.enter_context(loaded_agent(folder, port, python))
        agent.walk()
        status = agent.client.status()
        priority = f"{'with' if status and status.realtime else 'without'} real-time priority"
        progress(f"{seconds:g} s on the bus with every core busy, {priority}")
        bare = stack.enter_context(
            closing(Floor("bus", folder / "walk.onnx", floor_port, python=python))
        )
        missed = agent.missed()
        with ThreadPoolExecutor() as clients, _busy_cores():
            labels = clients.submit(_subscribe, agent.socket, done)
            fitting = clients.submit(_keep_fitting, walk, done)
            try:
                trials = _keep_trying(agent, folder / "walk.onnx", port.parent, seconds)
            finally:
                done.set()
        missed, floor = agent.missed() - missed, bare.stop()["missed"]
        agent.client.relax()
    walking = labels.result().count("walk") / len(labels.result())
    work = f"{trials} trials, {fitting.result():.1f} s of fitting"
    load = f"{seconds:g} s, {work}, walking {100 * walking:.0f} %"
    title = f"Missed ticks on the bus under pressure, {priority} ({load})"
    return Row(key, title, "", [missed], [floor], times=1, plus=2)


def _keep_trying(agent: Agent, policy: Path, folder: Path, seconds: float) -> int:
    """Loads one new walking network after another. Returns how many began their trial."""
    client, end = agent.client, time.monotonic() + seconds
    tried: set[int | None] = set()
    for number in count(1000):
        # Each has its own digest, since the agent remembers a verdict.
        path = write_variant(folder / f"{number}.onnx", policy.read_bytes(), number)
        change = client.call(Ticket, "duckboard.load", slot="walk", path=path).change
        while not (report := client.call(ChangeReport, "duckboard.change", change=change)).ended:
            if "on the twin" in report.progress:
                tried.add(change)
            if time.monotonic() > end:
                break
            agent.urge()
            time.sleep(_POLL_S)
        if report.fault:
            raise BenchmarkFailed("a load that passes its trial", report.fault.message)
        if time.monotonic() > end:
            break
    return len(tried)


def _keep_fitting(walk: Path, done: threading.Event) -> float:
    """Runs one fit after another, and returns the CPU time that they got.

    A fit that sees the agent's socket gives way, and on busy cores would hardly begin.
    """
    socket = walk.with_name("absent.sock")
    command, cpu_s = (*DUCKBOARD, "fit", walk, f"--socket={socket}", "--json"), 0.0
    while not done.is_set():
        with closing(Program(*command, stdout=subprocess.PIPE)) as fit:
            process, used_s = psutil.Process(fit.process.pid), 0.0
            while not done.wait(_POLL_S) and fit.process.poll() is None:
                used_s = sum(process.cpu_times()[:2])
            if not done.is_set() and "estimates" not in (
                answer := fit.process.communicate()[0].decode()
            ):
                raise BenchmarkFailed("a fit", answer[-500:])
        cpu_s += used_s
    return cpu_s


def _subscribe(socket: Path, done: threading.Event) -> list[str]:
    """What drove on each tick."""
    labels = []
    with Robot(socket) as client:
        for state in client.states():
            labels.append(state.policy)
            if done.is_set():
                break
    return labels


@contextmanager
def _busy_cores() -> Iterator[None]:
    # Each ends by itself, should the benchmark be killed.
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            spinner = stack.enter_context(closing(Program(sys.executable, "-c", spin)))
            os.sched_setaffinity(spinner.process.pid, {core})
        yield


@contextmanager
def _served_bus(robot: Path, folder: Path) -> Iterator[Path]:
    """The port of a bus with wire time, in a process of its own. Its config lies beside it."""
    folder.mkdir()
    shutil.copy(robot / "robotd.toml", folder / "bus.toml")
    command = (sys.executable, "-m", "tools", "bus", folder, "--wire-time")
    with closing(Program(*command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)) as bus:
        assert bus.process.stdout
        if not bus.process.stdout.readline():
            raise BenchmarkFailed("an emulated bus", "one that ended")
        # Real servos answer however busy the board is.
        with suppress(OSError):
            for thread in psutil.Process(bus.process.pid).threads():
                os.sched_setscheduler(thread.id, os.SCHED_FIFO, os.sched_param(TICK_PRIORITY - 1))
        yield folder / "bus"


def _instrumented(condition: str) -> tuple[str, ...]:
    return (*PYTHON, str(Path(__file__).with_name("instrumented.py")), condition)
