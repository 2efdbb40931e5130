"""What a daemon says when it is only asked. robotd sends fewer fields than our agent."""

import contextlib
import time
from dataclasses import dataclass, field
from pathlib import Path

from duckboard.errors import Fault
from duckboard.protocol import jsonrpc
from duckboard.protocol.client import CallFailed, Client, DaemonUnreachable
from duckboard.protocol.jsonrpc import Json

TIMEOUT_S = 5.0
# robotd sends no frames while it waits for its servos.
FRAME_TIMEOUT_S = 1.0
_NOBODY_LISTENS = ("No such file or directory", "Connection refused", "Not a directory")


@dataclass(frozen=True)
class Answers:
    """Empty where there is no answer; `fault` then says why."""

    fault: Fault | None = None
    pid: int | None = None
    hello: Json = field(default_factory=dict)
    health: Json = field(default_factory=dict)
    policies: Json = field(default_factory=dict)
    agent: Json = field(default_factory=dict)
    """`duckboard.status`."""
    state: Json = field(default_factory=dict)
    """One `robot.state`."""
    asked_at: float = 0.0

    @property
    def name(self) -> str | None:
        if not self.hello:
            return None
        return "duckboard" if self.hello.get("daemon") == "duckboard" else "robotd"

    @property
    def nobody_listens(self) -> bool:
        return self.fault is not None and self.fault.found in _NOBODY_LISTENS

    @property
    def has_real_body(self) -> bool:
        """robotd does not say, so it counts as having one."""
        return bool(self.agent.get("body", "bus") == "bus")

    @property
    def has_loaded(self) -> bool:
        return bool(self.health.get("healthy") or self.health.get("degraded"))

    @property
    def slots(self) -> dict[str, Json]:
        """By role, as in `config.slots`."""
        skills = {f"skill {skill['name']}": skill for skill in self.agent.get("skills", ())}
        slots = {slot["slot"]: slot for slot in self.policies.get("slots") or ()}
        return slots | {role: s for role, s in skills.items() if s["name"] not in slots}

    @property
    def started_at(self) -> float | None:
        """By today's wall clock, which may have been set since."""
        uptime_s = self.agent.get("uptime_s", self.state.get("t"))
        return None if uptime_s is None else self.asked_at - uptime_s


def ask_daemon(socket: Path) -> Answers:
    answers: dict[str, Json] = {}
    try:
        with Client(socket, TIMEOUT_S) as client:
            pid = client.daemon_pid()
            hello = client.call("hello", api_version=jsonrpc.API_VERSION)
            methods = {"health": "robot.health", "policies": "robot.policies"}
            for key, method in (methods | {"agent": "duckboard.status"}).items():
                with contextlib.suppress(CallFailed):
                    answers[key] = client.call(method)
    except (DaemonUnreachable, CallFailed) as fault:
        return Answers(fault)
    with contextlib.suppress(Fault), Client(socket, FRAME_TIMEOUT_S) as client:
        answers["state"] = next(client.states())
    # After the answers, so that the start is never placed too early.
    return Answers(None, pid, hello, asked_at=time.time(), **answers)
