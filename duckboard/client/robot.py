"""The public client."""

import contextlib
import copy
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from duckboard import paths
from duckboard.client.connection import Connection
from duckboard.client.errors import CallFailed, DaemonUnreachable, UnknownMethod, refusal
from duckboard.client.snapshot import Snapshot
from duckboard.protocol import jsonrpc
from duckboard.protocol.answers import Gaze, Hello, Intent, SafeToRestart, Saved, Status
from duckboard.protocol.health import Health
from duckboard.protocol.message import Message
from duckboard.protocol.policies import Policies, Skills
from duckboard.protocol.state import State
from duckboard.quantities import MAX_COMMAND

if TYPE_CHECKING:
    from duckboard.client.ssh import Tunnel

Answer = TypeVar("Answer", bound=Message)
StrPath = str | os.PathLike[str]


class Robot:
    """A connection to duckboard's agent or to robotd, for one thread at a time.

    With `host`, the socket is that machine's, and is reached through ssh. A request that the robot
    refuses raises `Refused`; one that it accepts returns its `Intent`. Units are m, rad and s.
    """

    def __init__(
        self, socket: StrPath = paths.SOCKET, *, host: str | None = None, timeout_s: float = 30.0
    ) -> None:
        self.socket, self.host, self.timeout_s = Path(socket), host or None, timeout_s
        self._moved = False
        self.tunnel: Tunnel | None = None
        with contextlib.ExitStack() as held:
            if host:
                from duckboard.client import ssh

                self.tunnel = ssh.Tunnel(host, self.socket)
                held.callback(self.tunnel.close)
            self._connection = held.enter_context(Connection(self.socket, timeout_s, self.tunnel))
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the twist if this client gave one. One that only looked leaves a gamepad's alone."""
        with self._held, contextlib.suppress(DaemonUnreachable, CallFailed):
            if self._moved:
                self.stop()

    def another(self) -> Self:
        """A new connection, as for another thread. It shares this one's ssh login."""
        other = copy.copy(self)
        other._moved, other._held = False, contextlib.ExitStack()
        connection = Connection(self.socket, self.timeout_s, self.tunnel)
        other._connection = other._held.enter_context(connection)
        return other

    def hello(self) -> Hello:
        return self.call(Hello, "hello", api_version=jsonrpc.API_VERSION)

    def health(self) -> Health:
        return self.call(Health, "robot.health")

    def policies(self) -> Policies:
        return self.call(Policies, "robot.policies")

    def skills(self) -> Skills:
        return self.call(Skills, "robot.skills")

    def safe_to_restart(self) -> SafeToRestart:
        return self.call(SafeToRestart, "robot.safeToRestart")

    def status(self) -> Status | None:
        """None from robotd."""
        with contextlib.suppress(UnknownMethod):
            return self.call(Status, "duckboard.status")
        return None

    def snapshot(self) -> Snapshot:
        return Snapshot(
            hello=self.hello(),
            health=self.health(),
            policies=self.policies(),
            agent=self.status() or Status.read({}),
        )

    def states(self, hz: int = 0) -> Iterator[State]:
        """Each tick's state from now on, or `hz` of them a second. It never ends."""
        return map(State.read, self._connection.states(hz))

    def daemon_pid(self) -> int | None:
        """None through ssh, and across a container's border."""
        return self._connection.peer_pid()

    def enable(self) -> Intent:
        """Torque on, a ramp to the home pose, and then the policy drives."""
        return self.ask("robot.enable", on=True)

    def disable(self) -> Intent:
        """The policy stops, and torque stays on."""
        return self.ask("robot.enable", on=False)

    def init(self) -> Intent:
        """Torque on and a ramp to the home pose, with no policy."""
        return self.ask("robot.init")

    def relax(self) -> Intent:
        """Torque off. A robot that is not held or seated drops."""
        return self.ask("robot.relax")

    def rest(self) -> Intent:
        """Sit and lie down where that is possible, else fade the gain; then torque off."""
        return self.ask("robot.rest")

    def shutdown(self) -> Intent:
        """As `rest`, and then the board powers off."""
        return self.ask("robot.shutdown")

    def reboot_motors(self, *ids: int) -> Intent:
        """As `rest`, and then those servos, or all, restart. That clears a latched error."""
        return self.ask("robot.rebootMotors", ids=list(ids))

    def move(self, vx: float = 0.0, vy: float = 0.0, vyaw: float = 0.0) -> None:
        """Repeat it within `deadman_ms`. It waits for no answer, so that a slow link keeps up."""
        twist = _numbers(vx=vx, vy=vy, vyaw=vyaw)
        self._moved = True
        self._connection.notify("robot.move", **twist)

    def stop(self) -> Intent:
        self._moved = False
        return self.ask("robot.stop")

    def head(
        self,
        neck_pitch: float = 0.0,
        head_pitch: float = 0.0,
        head_yaw: float = 0.0,
        head_roll: float = 0.0,
    ) -> Intent:
        pitches = _numbers(neck_pitch=neck_pitch, head_pitch=head_pitch)
        return self.ask("robot.head", **pitches, **_numbers(head_yaw=head_yaw, head_roll=head_roll))

    def look(self, x: float, y: float, z: float, neck_pitch: float = 0.0) -> Gaze:
        """Turn the head to a point in the trunk's frame."""
        return self.call(Gaze, "robot.look", **_numbers(x=x, y=y, z=z, neck_pitch=neck_pitch))

    def pose(
        self, z: float = 0.0, roll: float = 0.0, pitch: float = 0.0, *, active: bool = True
    ) -> Intent:
        return self.ask("robot.pose", **_numbers(z=z, roll=roll, pitch=pitch), active=active)

    def mouth(self, open: float) -> Intent:
        """From 0, closed, to 1."""
        return self.ask("robot.mouth", **_numbers(open=open))

    def do(self, skill: str) -> Intent:
        return self.ask("robot.do", skill=skill)

    def load_policy(self, slot: str, path: StrPath, *, allow_mismatch: bool = False) -> Intent:
        """`path` is a file on the robot, or "none". The swap follows the answer."""
        allowed = allow_mismatch or None  # robotd does not know it
        return self.ask("robot.loadPolicy", slot=slot, path=os.fspath(path), allow_mismatch=allowed)

    def reset_policy(self, slot: str | None = None) -> Intent:
        """Back to the default. Without a slot, all of them."""
        return self.ask("robot.loadPolicy", slot=slot)

    def reload_policies(self) -> Intent:
        return self.ask("robot.reloadPolicies")

    def set_mode(self, mode: str) -> Intent:
        return self.ask("robot.setMode", mode=mode)

    def set_skill(self, name: str, **fields: object) -> Intent:
        """`fields` are those of `robot.setSkill`. What is left out stays as it was."""
        return self.ask("robot.setSkill", name=name, **fields)

    def remove_skill(self, name: str) -> Intent:
        return self.ask("robot.removeSkill", name=name)

    def record(self) -> Path:
        """Save the flight recorder, and return the file's path on the robot."""
        return Path(self.call(Saved, "duckboard.record").path)

    def ask(self, method: str, /, **params: object) -> Intent:
        """Call any method that answers with an intent."""
        return self.call(Intent, method, **params)

    def call(self, answer: type[Answer], method: str, /, **params: object) -> Answer:
        """Call any method. A param that is None is left out."""
        given = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in params.items()
            if value is not None
        }
        result = answer.read(self._connection.call(method, **given))
        if isinstance(result, Intent) and not result.accepted:
            raise refusal(method, result)
        return result


def _numbers(**given: float) -> dict[str, float]:
    """Plain floats, also of numpy's. A daemon would drop a bad `move` without a word."""
    for name, value in given.items():
        if not abs(value) <= MAX_COMMAND:
            raise ValueError(f"{name} is {value}, expected a number within ±{MAX_COMMAND}")
    return {name: float(value) for name, value in given.items()}
