"""The agent's options that bear on whether a config runs, as its service would get them."""

import contextlib
import os
import re
from dataclasses import dataclass

from duckboard import paths
from duckboard.files import MIB, UnreadableFile, read_regular
from duckboard.paths import LIVE, Root

_LINE = re.compile(r"""(?m)^[ \t]*(DUCKBOARD_\w+)[ \t]*=[ \t]*["']?([^\s"']*)""")
_TRUE = ("1", "true", "t", "yes", "y", "on")  # as click reads a flag


@dataclass(frozen=True)
class AgentEnv:
    on_bus: bool = True
    allow_joint_order: bool = False


def read_agent_env(root: Root = LIVE) -> AgentEnv:
    """From agent.env. For this machine's own agent, the environment lies over that."""
    values: dict[str, str] = {}
    with contextlib.suppress(UnreadableFile):
        content = read_regular(root.locate(paths.STATE_DIR / "agent.env"), MIB)
        values |= _LINE.findall(content.decode("utf-8-sig", "replace"))
    if root.folder is None:
        values |= os.environ
    return AgentEnv(
        on_bus=(values.get("DUCKBOARD_BODY") or "bus") == "bus",
        allow_joint_order=values.get("DUCKBOARD_ALLOW_JOINT_ORDER", "").lower() in _TRUE,
    )
