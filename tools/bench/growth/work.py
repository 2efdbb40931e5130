"""Does one kind of work, as a fresh process whose arguments are WORK TIMES FOLDER."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from duckboard.allocator import release_memory
from duckboard.client.robot import Robot
from duckboard.config import editing
from duckboard.config.layers import read_config
from duckboard.control.motions import MotionTable
from duckboard.policy.examination import Examination, examine
from duckboard.policy.network import Network, open_network
from duckboard.replay.rehearsal import replay
from duckboard.replay.trace import read_trace
from duckboard.robot import CONTROL_HZ
from duckboard.slots.plan import plan_slots
from duckboard.slots.validation import validate_slots
from tools.bench.growth.inputs import CONFIG, MODEL, TRACE, USUAL_CLIENTS, USUAL_SKILLS
from tools.bench.programs import loaded_agent

_FRAMES = 2 * CONTROL_HZ
_TIMEOUT_S = 120


@contextlib.contextmanager
def _metered(process: Path = Path("/proc/self")) -> Iterator[None]:
    """Prints the CPU seconds and the peak megabytes that the block added to a process."""

    def used() -> tuple[float, float]:
        threads = process.glob("task/*/schedstat")
        peak_kb = re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]
        return sum(int(one.read_text().split()[0]) for one in threads) / 1e9, int(peak_kb) / 1e3

    (process / "clear_refs").write_text("5")  # the peak starts again from here
    before = used()
    yield
    print(json.dumps([after - start for start, after in zip(before, used(), strict=True)]))


def _load(path: Path) -> Network:
    """The gate's steps and then the agent's, in one process so that one meter sees both."""
    return open_network(examine(Examination(path, run=True)))


def _run_skills(folder: Path, count: int) -> None:
    config = read_config(folder / CONFIG)
    slots = validate_slots(plan_slots(config.settings.policy, folder), _load)
    MotionTable(slots, CONTROL_HZ)
    assert sum(bool(skill.digest) for skill in slots.skill_rows()) == count
    editing.set_skills(folder / CONFIG, config.table["policy"]["skill"][1:])


def _run_clients(folder: Path, count: int) -> None:
    """Each reads every state, and sends a command for each."""
    with loaded_agent(folder) as agent, contextlib.ExitStack() as stack:
        stack.enter_context(_metered(Path(f"/proc/{agent.process.pid}")))
        clients = [
            stack.enter_context(Robot(agent.socket, timeout_s=_TIMEOUT_S)) for _ in range(count)
        ]
        streams = [client.states() for client in clients]
        for _ in range(_FRAMES):
            for client, states in zip(clients, streams, strict=True):
                next(states)
                client.move(vx=0.1)
        for client in clients:
            client.health()


def main(work: str, times: int, folder: Path) -> None:
    if work == "clients":
        return _run_clients(folder, USUAL_CLIENTS * times)
    examine(Examination(None, run=True))  # imports would hide any growth behind their fixed cost
    release_memory()
    with _metered():
        if work == "skills":
            _run_skills(folder, USUAL_SKILLS * times)
        elif work == "trace":
            replay(_load(folder / MODEL), read_trace(folder / TRACE))
        else:
            _load(folder / MODEL)


main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
