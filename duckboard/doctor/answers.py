"""What a daemon says when doctor asks. robotd sends fewer fields than our agent."""

import contextlib
import math
import time
from pathlib import Path
from typing import Any

from duckboard.client.errors import CallFailed, DaemonUnreachable, NoDaemon
from duckboard.client.robot import Robot
from duckboard.client.snapshot import Snapshot
from duckboard.errors import Fault

TIMEOUT_S = 5.0
# robotd sends no frames while it waits for its servos.
FRAME_TIMEOUT_S = 1.0


class Answers(Snapshot):
    """Empty where there is no answer; `fault` then says why."""

    fault: Fault | None = None
    pid: int | None = None
    asked_at: float = 0.0

    @property
    def name(self) -> str | None:
        if not self.hello:
            return None
        return "duckboard" if self.hello.daemon == "duckboard" else "robotd"

    @property
    def nobody_listens(self) -> bool:
        return isinstance(self.fault, NoDaemon)

    @property
    def has_real_body(self) -> bool:
        """robotd does not say, so it counts as having one."""
        return not self.agent or self.agent.body == "bus"

    @property
    def started_at(self) -> float | None:
        """By today's wall clock, which may have been set since."""
        uptime_s = self.agent.uptime_s if self.agent else self.state.t
        return None if math.isnan(uptime_s) else self.asked_at - uptime_s


def ask_daemon(socket: Path) -> Answers:
    parts: dict[str, Any] = {}
    try:
        with Robot(socket, timeout_s=TIMEOUT_S) as robot:
            pid, hello = robot.daemon_pid(), robot.hello()
            questions = {"health": robot.health, "policies": robot.policies, "agent": robot.status}
            for part, ask in questions.items():
                with contextlib.suppress(CallFailed):
                    if answer := ask():
                        parts[part] = answer
    except (DaemonUnreachable, CallFailed) as fault:
        return Answers(fault=fault)
    with contextlib.suppress(Fault), Robot(socket, timeout_s=FRAME_TIMEOUT_S) as robot:
        parts["state"] = next(robot.states())
    # After the answers, so that the start is never placed too early.
    return Answers(pid=pid, hello=hello, asked_at=time.time(), **parts)
