"""A robot's own last walk, here or through ssh, and the storing of its fit."""

import contextlib
import tempfile
from pathlib import Path, PurePosixPath

import msgspec

from duckboard.client.errors import NoDaemon, UnknownMethod
from duckboard.client.robot import Robot
from duckboard.errors import Fault, RobotFault
from duckboard.fit.result import Fit
from duckboard.fit.sources import Gathered, add_folder, no_recordings, worth_reading
from duckboard.protocol.answers import Saved
from duckboard.recording.file import LATEST_WALK
from duckboard.recording.origin import REAL_BODY, Origin

_TIMEOUT_S = 60  # a worn card can take many seconds over one write


class NoRecorder(RobotFault):
    code = "fit.no_recorder"


class LiveRobot:
    """With no daemon on this machine, it is the state folder alone."""

    def __init__(
        self, stack: contextlib.ExitStack, socket: Path, host: str | None, state_dir: Path
    ) -> None:
        self._stack, self.state_dir = stack, state_dir
        self._robot: Robot | None = None
        try:
            self._robot = stack.enter_context(Robot(socket, host=host, timeout_s=_TIMEOUT_S))
        except NoDaemon as fault:
            if host or not (state_dir / "recordings").is_dir():
                fault.fix = f"give recordings or a report, or --host for a robot; or {fault.fix}"
                raise
            return
        if not (status := self._robot.status()):
            raise NoRecorder(
                "this daemon has no flight recorder, so there is no walk to fit",
                expected="duckboard's agent",
                found="the stock robotd, or another daemon",
                fix="walk the robot under the agent: `duckboard service take-over` starts it",
                path=socket,
            )
        self.state_dir = Path(status.state_dir)

    def recordings(self) -> Gathered:
        gathered, folder, robot = Gathered(), self.state_dir / "recordings", self._robot
        if robot:
            folder = robot.record().parent
        if robot and robot.tunnel:
            from duckboard.client.fetch import fetch_file

            listed = robot.tunnel.run(["ls", folder.as_posix()]).stdout.decode(errors="replace")
            for name in worth_reading(listed.split(), [LATEST_WALK]):
                gathered.add_if_sound(fetch_file(robot.tunnel, folder / name), folder / name)
        else:
            add_folder(gathered, folder, kept=[LATEST_WALK])
        if not gathered.recordings:
            raise no_recordings(folder, gathered)
        gathered.order_by_number()
        return gathered

    def fetch_policy(self, path: str) -> Path | None:
        """A copy of a file on another machine, which lasts as long as this robot does."""
        from duckboard.client.fetch import fetch_file

        if self._robot and self._robot.tunnel:
            with contextlib.suppress(Fault, OSError, ValueError):
                folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
                copy = folder / PurePosixPath(path).name
                copy.write_bytes(fetch_file(self._robot.tunnel, Path(path)))
                return copy
        return None

    def store(self, fit: Fit, origin: Origin) -> Path:
        """Raises a Fault or an OSError where it is not stored."""
        if not self._robot:
            return self._store_here(fit, origin)
        document = msgspec.to_builtins({"fit": fit, "origin": origin})
        try:
            # The first connection may have been idle for minutes.
            with self._robot.another() as robot:
                return Path(robot.call(Saved, "duckboard.storeFit", **document).path)
        except UnknownMethod as fault:
            fault.message = "the robot's release stores no fit: update it"
            raise

    def _store_here(self, fit: Fit, origin: Origin) -> Path:
        from duckboard.fit.repairs import present_origin
        from duckboard.fit.store import store_fit
        from duckboard.recording.vetbook import book_to_keep

        is_robots_own = book_to_keep(self.state_dir, real_servos=False) is None
        present = present_origin(self.state_dir, REAL_BODY if is_robots_own else origin.body)
        return store_fit(fit, origin, self.state_dir, present)
