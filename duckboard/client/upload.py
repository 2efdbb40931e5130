"""Gets a policy, with its side files and manifest, to where the robot's daemon can read it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from duckboard import paths
from duckboard.client.errors import Refused
from duckboard.client.robot import Robot
from duckboard.model.store import stored_copy


@contextlib.contextmanager
def delivered(
    robot: Robot, path: Path, state_dir: Path | None = None, *, in_place: bool = False
) -> Iterator[Path]:
    """The policy's path on the robot. A copy stays only if the block has it accepted there."""
    path = Path(os.path.abspath(path))
    with contextlib.ExitStack() as copy:
        there = path
        if not in_place:
            status = robot.status()
            folder = state_dir or (Path(status.state_dir) if status else paths.STATE_DIR)
            there = copy.enter_context(stored_copy(path, folder.absolute()))
        try:
            yield there
        except Refused as refusal:
            refusal.message = refusal.message.replace(str(there), str(path))
            raise
