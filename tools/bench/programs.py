"""Starts the agent and the floors as real processes, and reads what they use from outside."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from duckboard.client.errors import DaemonUnreachable, Refused
from duckboard.client.robot import Robot
from duckboard.errors import Fault

PYTHON: tuple[str, ...] = (sys.executable, "-P")
DUCKBOARD = (sys.executable, "-m", "duckboard")
MB = 1e6
_TIMEOUT_S = 120
_POLL_S = 0.005


class BenchmarkFailed(Fault):
    code = "tools.benchmark_failed"

    def __init__(self, expected: str, found: object) -> None:
        fix = "try `duckboard check --run` on the policy, and run this on an idle machine"
        super().__init__("the benchmark cannot go on", expected=expected, found=str(found), fix=fix)


class Program:
    def __init__(self, *command: str | Path, **options: Any) -> None:
        self.began = time.monotonic()
        self.process = subprocess.Popen(command, **options)

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()

    def pss_mb(self) -> float:
        return sum(member.memory_full_info().pss for member in self._family()) / MB

    def cpu_percent(self, seconds: float) -> float:
        before = self._cpu_s()
        time.sleep(seconds)
        return 100 * (self._cpu_s() - before) / seconds

    def _cpu_s(self) -> float:
        # psutil counts in steps of 10 ms, which is too coarse for 2 % of a core.
        threads = (t for p in self._family() for t in Path(f"/proc/{p.pid}/task").iterdir())
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    def _family(self) -> list[psutil.Process]:
        head = psutil.Process(self.process.pid)
        return [head, *head.children(recursive=True)]


class Floor(Program):
    def __init__(self, job: str, *files: Path, python: tuple[str, ...] = PYTHON) -> None:
        script = Path(__file__).with_name("floors.py")
        super().__init__(*python, script, job, *files, stdout=subprocess.PIPE)
        assert self.process.stdout
        self._output = self.process.stdout
        if not self._output.readline():
            raise BenchmarkFailed(f"a running `{job}` floor", "one that ended")
        self.ready_s = time.monotonic() - self.began

    def result(self) -> Any:
        return json.loads(self._output.read())

    def stop(self) -> Any:
        self.process.terminate()
        return self.result()


class Agent(Program):
    """On the fake body, or on the emulated bus at `port`, whose folder has its config and state."""

    def __init__(self, folder: Path, port: Path | None, python: tuple[str, ...]) -> None:
        self.socket, self._log = folder / "robot.sock", folder / "agent.log"
        config = port.with_suffix(".toml") if port else folder / "robotd.toml"
        self.files = (f"--config={config}", f"--policy-dir={folder}")
        places = (*self.files, f"--socket={self.socket}", f"--state-dir={config.parent}")
        body = f"--body={'bus' if port else 'fake'}"
        with self._log.open("w") as log:
            super().__init__(*python, "-m", "duckboard", "agent", body, *places, stderr=log)

    def connect(self) -> bool:
        try:
            self.client = Robot(self.socket, timeout_s=_TIMEOUT_S)
        except DaemonUnreachable:
            return False
        return True

    def settle(self) -> None:
        self.wait_until("loaded slots", lambda: not self.client.policies().pending)
        slots = self.client.policies().slots
        if failed := [slot for slot in slots if slot.error or not slot.digest]:
            raise BenchmarkFailed("seven loaded slots", failed[0].error)

    def walk(self) -> None:
        self.wait_until("a walking robot", self.urge)

    def urge(self) -> bool:
        """Whether it walks. A bus that a busy host has starved for a second ends the enable."""
        status = self.client.status()
        assert status
        if not status.enabled:
            with contextlib.suppress(Refused):  # the bus does not answer yet
                self.client.enable()
        self.client.move(vx=0.3)
        return status.policy == "walk"

    def walks(self) -> bool:
        return (status := self.client.status()) is not None and status.policy == "walk"

    def missed(self) -> int:
        loop = self.client.health().control_loop
        assert loop
        return loop.missed

    def wait_until(self, expected: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _TIMEOUT_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkFailed(expected, self._log.read_text(errors="replace")[-500:])
            time.sleep(_POLL_S)


@contextlib.contextmanager
def loaded_agent(
    folder: Path, port: Path | None = None, python: tuple[str, ...] = PYTHON
) -> Iterator[Agent]:
    with contextlib.closing(Agent(folder, port, python)) as agent:
        agent.wait_until("a socket", agent.connect)
        with agent.client:
            agent.settle()
            yield agent
