"""`agent.env`: the agent's options that bear on whether a config runs, as its service gets them."""

import contextlib
import os
import re
from collections.abc import Mapping

from msgspec import Struct

from duckboard import paths
from duckboard.files import MIB, UnreadableFile, read_regular
from duckboard.paths import LIVE, Root

AGENT_ENV = paths.STATE_DIR / "agent.env"
_BODY = "DUCKBOARD_BODY"
_LINE = re.compile(r"""(?m)^\ufeff?[ \t]*(DUCKBOARD_\w+)[ \t]*=[ \t]*["']?([^\s"']*).*\n?""")
_TRUE = ("1", "true", "t", "yes", "y", "on")  # as click reads a flag


class AgentEnv(Struct, frozen=True):
    body: str = "bus"
    allow_joint_order: bool = False

    @property
    def on_bus(self) -> bool:
        return self.body == "bus"


def read_agent_env(root: Root = LIVE) -> AgentEnv:
    """For this machine's own agent, the environment lies over the file."""
    text = ""
    with contextlib.suppress(UnreadableFile):
        text = read_regular(root.locate(AGENT_ENV), MIB).decode(errors="replace")
    return parse_agent_env(text, os.environ if root.folder is None else None)


def parse_agent_env(text: str, over: Mapping[str, str] | None = None) -> AgentEnv:
    values = {**dict(_LINE.findall(text)), **(over or {})}
    return AgentEnv(
        body=(values.get(_BODY) or "bus").lower(),
        allow_joint_order=values.get("DUCKBOARD_ALLOW_JOINT_ORDER", "").lower() in _TRUE,
    )


def with_body(text: str, body: str) -> str:
    others = _LINE.sub(lambda line: "" if line[1] == _BODY else line[0], text).strip()
    return f"{others}\n{_BODY}={body}\n".lstrip()
