"""The socket methods that say how the robot is."""

import asyncio
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from duckboard import __version__, thermal
from duckboard.agent.health import health
from duckboard.agent.loader import Loader
from duckboard.agent.opener import Opener
from duckboard.agent.recorder import Recorder
from duckboard.agent.routes import NoParams, method, refused
from duckboard.agent.tick import Loop
from duckboard.errors import Fault
from duckboard.interpreter import bundle_revision
from duckboard.protocol import jsonrpc
from duckboard.protocol.jsonrpc import Json
from duckboard.schema import Between

Unsigned = Annotated[int, Between(0, 2**32 - 1)]


@dataclass(frozen=True)
class Hello:
    api_version: Unsigned
    client: str | None = None


@dataclass(frozen=True)
class Subscribe:
    hz: Unsigned | None = None


class StatusMethods:
    def __init__(
        self, loop: Loop, loader: Loader, opener: Opener, recorder: Recorder, state_dir: Path
    ) -> None:
        self._loop, self._loader, self._opener, self._recorder = loop, loader, opener, recorder
        self._state_dir = state_dir
        self._revision = bundle_revision()
        self._heat: Json = {}
        self._heat_read_at = -math.inf
        self.realtime = False

    @method("hello")
    def hello(self, _: Hello) -> Json:
        return {
            "api_version": jsonrpc.API_VERSION,
            "daemon_version": __version__,
            "revision": self._revision,
            "daemon": "duckboard",
        }

    @method("robot.health")
    def health(self, _: NoParams) -> Json:
        if (now := self._loop.clock()) - self._heat_read_at >= 1:
            heat = {"cpu_temp_c": thermal.cpu_temp_c(), "cpu_throttle": thermal.cpu_throttle()}
            self._heat = {key: value for key, value in heat.items() if value is not None}
            self._heat_read_at = now
        return {**health(self._loop, self._loader), **self._heat}

    @method("robot.safeToRestart")
    def safe_to_restart(self, _: NoParams) -> Json:
        reason = self._loop.controller.moving
        return {"safe": False, "reason": reason} if reason else {"safe": True}

    @method("robot.remoteSessionActive")
    def remote_session_active(self, _: NoParams) -> Json:
        """The stock updater asks before each update. Telepresence is another program's."""
        return {"active": False}

    @method("robot.subscribe")
    def subscribe(self, _: Subscribe) -> Json:
        """Only the answer: the connection itself starts the stream."""
        motions = self._loop.controller.motions
        if not (motions and motions.walk):
            reason = motions.unavailable if motions else "policies are not loaded yet"
            return {"accepted": True, "unavailable": reason}
        files = {
            slot: path.name
            for slot in ("walk", "stand", "sitstand", "ground_pick")
            if (path := motions.slots.outcomes[slot].choice.path)
        }
        return {"accepted": True, **files, "skills": list(motions.skills)}

    @method("duckboard.status")
    def status(self, _: NoParams) -> Json:
        loop, loader, controller = self._loop, self._loader, self._loop.controller
        now, ticks = loop.clock(), loop.ring.count
        command_age_s = now - controller.commands.move[1]
        slots = controller.motions.slots if controller.motions else loader.slots
        return {
            "pid": os.getpid(),
            "uptime_s": round(now - loop.started, 3),
            "body": loop.motors.kind,
            "runtime": self._opener.runtime,
            "realtime": self.realtime,
            "enabled": controller.commands.enabled,
            "torque": loop.motors.torque_on,
            "policy": loop.ring.mark(ticks - 1).label if ticks else "held",
            "fallen": controller.falls.fallen,
            "command_age_ms": int(1000 * command_age_s) if command_age_s < math.inf else None,
            "step_failures": controller.driver.failures,
            "step_error": controller.driver.failure,
            "body_fault": fault.to_json() if (fault := loop.motors.fault) else None,
            "config_file": str(loader.config_file) if loader.config_file else None,
            "policy_dir": str(slots.plan.folder),
            "state_dir": str(self._state_dir),
            "skills": slots.skills_json(),
            "warnings": [*loader.config.warnings, *slots.plan.warnings],
            "recorder_error": self._recorder.error,
        }

    @method("duckboard.record")
    async def record(self, _: NoParams) -> Json:
        try:
            path = await asyncio.wrap_future(self._recorder.save("requested"))
        except Fault as fault:
            return refused(fault)
        return {"accepted": True, "path": str(path)}
