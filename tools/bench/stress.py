"""The loop's timing under swaps, commands and subscribers, with the bare loop ticking beside it."""

import json
import selectors
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from duckboard.client.robot import Robot
from duckboard.policy.known_files import FILE_NAME
from duckboard.protocol import jsonrpc
from duckboard.protocol.state import State
from tools.bench.programs import Agent, BenchmarkFailed, Floor, loaded_agent
from tools.bench.robot import SPARES, write_unknown
from tools.bench.rows import Row
from tools.bench.timing import p99_period_error_ms, rate_error_percent
from tools.host.programs import progress

SWAPS_PER_S = 10
COMMANDS_PER_S = 1000
SUBSCRIBERS = 8
_WALK_SWAP_EVERY = 100  # each brings the robot to rest first
_BLOCKS = 5
_TIDY_S = 1  # the agent frees a replaced network in its next rounds


def measure_stress(folder: Path, seconds: float, usual: Mapping[str, list[float]]) -> list[Row]:
    swaps = max(1, round(seconds * SWAPS_PER_S))
    progress(f"{seconds:g} s under load, with {swaps} swaps")
    done = threading.Event()
    # A start on unknown files leaves the gate's helper up and warm, whatever part ran before.
    (folder / FILE_NAME).unlink(missing_ok=True)
    with loaded_agent(folder) as agent, ThreadPoolExecutor() as clients:
        agent.walk()
        with closing(Floor("bare", folder / "walk.onnx")) as bare:
            missed, memory = agent.missed(), agent.pss_mb()
            listening = clients.submit(_subscribe, agent.socket, done)
            commanding = clients.submit(_command, agent.socket, done)
            try:
                _swap(agent, folder, swaps)
            finally:
                done.set()
            time.sleep(_TIDY_S)
            missed, memory = agent.missed() - missed, agent.pss_mb() - memory
            floor = bare.stop()
        starts, commands_per_s = listening.result(), commanding.result()

    def by_block(starts: Sequence[float]) -> list[float]:
        size = len(starts) // _BLOCKS
        return [p99_period_error_ms(starts[n * size : (n + 1) * size]) for n in range(_BLOCKS)]

    rates = [rate_error_percent(starts)], [rate_error_percent(floor["starts"])]
    periods = by_block(starts), by_block(floor["starts"])
    load = f"{starts[-1] - starts[0]:.0f} s, {swaps:,} swaps and {commands_per_s:,.0f} commands/s"
    return [
        Row("missed", f"Missed ticks in {load}", "", [missed], [floor["missed"]], times=1),
        Row("rate", "Mean rate's error under that load", "%", *rates, usual["rate"], plus=0.05),
        Row("period", "p99 period error under that load", "ms", *periods, usual["period"], 2, 1),
        Row("growth", "PSS growth over those swaps", "MB", [memory], plus=5),
    ]


def _swap(agent: Agent, folder: Path, swaps: int) -> None:
    began = time.monotonic()
    for turn in range(1, swaps + 1):
        if turn % _WALK_SWAP_EVERY == 0:
            name = SPARES[1] if turn // _WALK_SWAP_EVERY % 2 else "walk"
            slot, path = "walk", folder / f"{name}.onnx"
        elif turn % 2:
            slot, path = "kick_left", write_unknown(folder, turn)
        else:
            slot, path = "kick_left", folder / f"{SPARES[0]}.onnx"
        agent.client.load_policy(slot, str(path))
        agent.settle()
        time.sleep(max(began + turn / SWAPS_PER_S - time.monotonic(), 0))


def _command(path: Path, done: threading.Event) -> float:
    with Robot(path) as client:
        began, sent = time.monotonic(), 0
        while not done.wait(max(began + sent / COMMANDS_PER_S - time.monotonic(), 0)):
            client.move(vx=0.2 + 0.0001 * (sent % 1000))
            sent += 1
        client.health()  # answered once all of them have been read
        return sent / (time.monotonic() - began)


def _subscribe(path: Path, done: threading.Event) -> list[float]:
    """Each tick's start, as the first subscriber heard it. One more subscriber never reads."""
    heard = bytearray()
    with ExitStack() as stack, selectors.DefaultSelector() as readers:
        links = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(SUBSCRIBERS + 1)]
        for link in links:
            link.connect(str(path))
            link.sendall(jsonrpc.encode(method="robot.subscribe"))
        for link in links[:SUBSCRIBERS]:
            readers.register(link, selectors.EVENT_READ, link)
        while not done.is_set():
            for key, _ in readers.select(1):
                if not (chunk := key.data.recv(1 << 16)):
                    raise BenchmarkFailed("a stream of states", "a closed connection")
                if key.data is links[0]:
                    heard += chunk
    return [State.read(json.loads(line)["params"]).t_ns / 1e9 for line in heard.split(b"\n")[:-1]]
