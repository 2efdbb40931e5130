"""The socket methods that say how the robot is."""

import asyncio
import math
import os
from pathlib import Path

from duckboard import __version__, thermal
from duckboard.agent.health import health
from duckboard.agent.loop.pickup import PickupLoader
from duckboard.agent.loop.recorder import Recorder
from duckboard.agent.loop.tick import Loop
from duckboard.agent.policies.manager import Manager
from duckboard.agent.policies.reports import skill_rows
from duckboard.agent.rpc.routes import method
from duckboard.errors import Fault
from duckboard.interpreter import bundle_revision, duckboard_command
from duckboard.protocol import jsonrpc, params
from duckboard.protocol.answers import (
    FaultReport,
    Hello,
    Intent,
    RemoteSession,
    SafeToRestart,
    Saved,
    Status,
    Subscription,
    refused,
)
from duckboard.protocol.health import Health, Throttle
from duckboard.protocol.jsonrpc import Json


class StatusMethods:
    def __init__(
        self,
        loop: Loop,
        manager: Manager,
        recorder: Recorder,
        pickup: PickupLoader,
        state_dir: Path,
    ) -> None:
        self._loop, self._manager, self._recorder = loop, manager, recorder
        self._pickup, self._state_dir = pickup, state_dir
        self._revision = bundle_revision()
        self._cpu_temp_c: float | None = None
        self._throttle: Throttle | None = None
        self._heat_read_at = -math.inf
        self.realtime = False

    @method("hello")
    def hello(self, _: params.Hello) -> Hello:
        return Hello(
            api_version=jsonrpc.API_VERSION,
            daemon_version=__version__,
            revision=self._revision,
            daemon="duckboard",
        )

    @method("robot.health")
    def health(self, _: params.NoParams) -> Health:
        if (now := self._loop.clock()) - self._heat_read_at >= 1:
            self._cpu_temp_c, throttle = thermal.cpu_temp_c(), thermal.cpu_throttle()
            self._throttle = Throttle(**throttle) if throttle else None
            self._heat_read_at = now
        return health(self._loop, self._manager, self._cpu_temp_c, self._throttle)

    @method("robot.safeToRestart")
    def safe_to_restart(self, _: params.NoParams) -> SafeToRestart:
        reason = self._loop.controller.moving
        return SafeToRestart(
            safe=not reason, reason=reason, code="robot.moving" if reason else None
        )

    @method("robot.remoteSessionActive")
    def remote_session_active(self, _: params.NoParams) -> RemoteSession:
        """The stock updater asks before each update. Telepresence is another program's."""
        return RemoteSession(active=False)

    @method("robot.subscribe")
    def subscribe(self, _: params.Subscribe) -> Subscription:
        """Only the answer: the connection itself starts the stream."""
        motions = self._loop.controller.motions
        if not (motions and motions.walk):
            reason = motions.unavailable if motions else "policies are not loaded yet"
            return Subscription(accepted=True, unavailable=reason)
        files: Json = {
            slot: path.name
            for slot in ("walk", "stand", "sitstand", "ground_pick")
            if (path := motions.slots.outcomes[slot].choice.path)
        }
        return Subscription(accepted=True, **files, skills=list(motions.skills))

    @method("duckboard.status")
    def status(self, _: params.NoParams) -> Status:
        loop, manager, controller = self._loop, self._manager, self._loop.controller
        now, ticks = loop.clock(), loop.ring.count
        command_age_s = now - controller.commands.move[-1]
        slots = controller.motions.slots if controller.motions else manager.slots
        warnings = [
            *manager.config.warnings,
            *slots.plan.warnings,
            *manager.history.warnings,
            *filter(None, [manager.withdrawal]),
            *self._pickup.warnings,
        ]
        return Status(
            pid=os.getpid(),
            uptime_s=round(now - loop.started, 3),
            body=loop.motors.kind,
            runtime=manager.opener.runtime,
            realtime=self.realtime,
            enabled=controller.commands.enabled,
            torque=loop.motors.torque_on,
            policy=loop.ring.mark(ticks - 1).label if ticks else "held",
            fallen=controller.falls.fallen,
            command_age_ms=int(1000 * command_age_s) if command_age_s < math.inf else None,
            step_failures=controller.driver.failures,
            step_error=controller.driver.failure,
            body_fault=FaultReport.of(fault) if (fault := loop.motors.fault) else None,
            config_file=str(manager.config_file) if manager.config_file else None,
            policy_dir=str(slots.plan.folder),
            state_dir=str(self._state_dir),
            program=duckboard_command(),
            skills=skill_rows(manager, slots),
            warnings=[str(each) for each in warnings],
            warning_codes=[each.code for each in warnings],
            recorder_error=self._recorder.error,
            phase=controller.phase,
            posture=controller.posture,
            limited_by=loop.ring.mark(ticks - 1).limited_by if ticks else (),
            body_pose_active=controller.commands.pose is not None,
            falls=controller.fall_count,
            falls_in_run=self._recorder.falls_in_run,
            pickup_detector=str(self._pickup.path) if self._pickup.path else None,
        )

    @method("duckboard.record")
    async def record(self, _: params.NoParams) -> Intent:
        try:
            path = await asyncio.wrap_future(self._recorder.save("requested"))
        except Fault as fault:
            return refused(fault)
        return Saved(accepted=True, path=str(path))
