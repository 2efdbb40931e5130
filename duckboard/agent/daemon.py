"""Puts the agent together, starts its threads, and stops it with the robot at rest."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct

from duckboard import __version__
from duckboard.agent import housekeeping
from duckboard.agent.loop.pickup import PickupLoader
from duckboard.agent.loop.priority import Priorities
from duckboard.agent.loop.recorder import Recorder
from duckboard.agent.loop.tick import Loop
from duckboard.agent.policies.changes import Changes
from duckboard.agent.policies.manager import Manager
from duckboard.agent.policies.opener import Opener
from duckboard.agent.policies.upkeep import Upkeep
from duckboard.agent.rpc.fit_methods import FitMethods
from duckboard.agent.rpc.geometry import GeometryMethods
from duckboard.agent.rpc.motion_methods import MotionMethods
from duckboard.agent.rpc.pad_methods import PadMethods, left_out_routes
from duckboard.agent.rpc.policy_methods import PolicyMethods
from duckboard.agent.rpc.routes import routes_of
from duckboard.agent.rpc.server import Server
from duckboard.agent.rpc.states import StateFeed
from duckboard.agent.rpc.status_methods import StatusMethods
from duckboard.agent.rpc.upload_methods import UploadMethods
from duckboard.agent.vetbook.keeper import VetbookKeeper, kept_at
from duckboard.allocator import release_large_blocks_at_once
from duckboard.bodies.body import Body
from duckboard.config.layers import Config
from duckboard.control.phases import PhaseEvent
from duckboard.errors import InstallationFault
from duckboard.policy.gate import Gate
from duckboard.policy.known_files import KnownFiles
from duckboard.servos.findings import Places

log = logging.getLogger(__name__)
# The longest that the tick waits for the interpreter, each time it needs it. The default is 5 ms.
_SWITCH_INTERVAL_S = 0.0002
# A stride and a whole rest take less. This only bounds the wait for a tick that is stuck.
_LONGEST_EXIT_S = 10


class Options(Struct, frozen=True):
    config_file: Path | None
    policy_dir: Path | None
    state_dir: Path
    allow_joint_order: bool = False


class Agent:
    def __init__(
        self,
        config: Config,
        body: Body,
        gate: Gate,
        options: Options,
        clock: Callable[[], float] = time.monotonic,
        opener: Opener | None = None,
    ) -> None:
        """`opener` is one that has already begun to gate the slots' files."""
        self.loop = loop = Loop(config.settings, body, clock)
        hz, state_dir = config.settings.control.hz, options.state_dir
        opener = opener or Opener(
            gate,
            KnownFiles(state_dir),
            hz,
            real_body=body.real,
            allow_joint_order=options.allow_joint_order,
        )
        self.manager = manager = Manager(
            loop.controller,
            opener,
            body.kind,
            config,
            options.config_file,
            options.policy_dir,
            state_dir,
        )
        self.worker = ThreadPoolExecutor(1, "policies")
        self.changes = Changes(manager, self.worker)
        self.upkeep = Upkeep(manager, self.changes, self.worker, clock)
        book = kept_at(state_dir, body)
        self.recorder = Recorder(loop, state_dir / "recordings", book)
        self.housekeeping = housekeeping.Housekeeping(loop, manager, self.recorder)
        self.pickup = PickupLoader(loop.controller, config.settings.pickup, opener.known)
        self._status = StatusMethods(loop, manager, self.recorder, self.pickup, state_dir)
        uploads = UploadMethods(manager, self.worker)
        self.vetbook = VetbookKeeper(loop, body, options.state_dir)
        pad = PadMethods(self.manager, loop.controller, self.worker)
        self.routes = left_out_routes() | routes_of(
            self.vetbook,
            pad,
            self._status,
            uploads,
            PolicyMethods(manager, self.changes),
            MotionMethods(loop, Places(options.config_file, options.state_dir)),
            GeometryMethods(),
            FitMethods(state_dir if book else None, body.kind, self.worker),
        )
        self._body, self._gate = body, gate
        self._priorities = Priorities()

    def run(self, listener: socket.socket) -> None:
        """Serve until SIGTERM or SIGINT."""
        log.info("duckboard %s starts on the %s body", __version__, self._body.kind)
        manager = self.manager
        for warning in (
            *manager.config.warnings,
            *manager.slots.plan.warnings,
            *manager.history.warnings,
        ):
            log.warning("%s", warning)
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        asyncio.run(self._serve(listener))

    def close(self) -> None:
        self.worker.shutdown(cancel_futures=True)
        self.manager.save()
        self.recorder.close()
        self.vetbook.close()
        self.housekeeping.close()

    async def _serve(self, listener: socket.socket) -> None:
        events, ending = asyncio.get_running_loop(), asyncio.Event()
        crashes: list[BaseException] = []
        for number in (signal.SIGTERM, signal.SIGINT):
            events.add_signal_handler(number, ending.set)

        def vital(work: Callable[[], None]) -> None:
            """Without any of these the agent is of no use, and systemd should start another."""
            try:
                work()
            except Exception as error:
                log.exception("the agent failed")
                crashes.append(error)
                events.call_soon_threadsafe(ending.set)

        threads = [
            threading.Thread(target=vital, args=(work,), name=name, daemon=True)
            for name, work in (("reconnect", self.loop.motors.keep_connected), ("tick", self._tick))
        ]
        tick = threads[-1]
        for thread in threads:
            thread.start()
        self.worker.submit(vital, self._load)
        server = Server(self.routes, StateFeed(self.loop))
        listening = await events.create_unix_server(server.make_protocol, sock=listener)
        try:
            while not ending.is_set():
                vital(self._do_rounds)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(ending.wait(), housekeeping.PERIOD_S)
            housekeeping.notify_systemd("STOPPING=1")
            # Even after a crash elsewhere, a tick that lives can still end the stride.
            await self._come_to_rest(ending, tick)
            vital(self.housekeeping)
        finally:
            listening.close()
            self.loop.stopping = self.changes.stopping = True
            self.loop.motors.stop_reconnecting()
            self._gate.close()
            for thread in threads:
                thread.join(timeout=2)
            self._body.close()
            self.close()
        if crashes:
            raise InstallationFault(
                f"the agent failed: {crashes[0]!r}",
                expected="an agent that runs until it is stopped",
                found="a fault in duckboard itself, whose trace is in the log",
                fix="start it again, and send the log to whoever supplied this release",
            )
        log.info("stopped; torque is as it was")

    def _do_rounds(self) -> None:
        self.housekeeping()
        self.vetbook.watch()
        if self.loop.controller.motions:
            self._priorities.adjust_others()
        self.upkeep()

    async def _come_to_rest(self, signalled: asyncio.Event, tick: threading.Thread) -> None:
        """End the stride, and sit where that is possible. A second signal cuts it short."""
        controller, deadline = self.loop.controller, time.monotonic() + _LONGEST_EXIT_S
        signalled.clear()
        controller.commands.order(PhaseEvent.EXIT)
        while tick.is_alive() and time.monotonic() < deadline:
            if controller.may_exit or signalled.is_set():
                break
            await asyncio.sleep(1 / self.loop.hz)
        # The servos get the last targets on the tick that allowed the exit.
        await asyncio.sleep(1 / self.loop.hz)

    def _load(self) -> None:
        self.changes.start()
        self.pickup.load(self._gate)
        # What exists now lives for good, so later collections need not walk through it.
        gc.freeze()
        release_large_blocks_at_once()
        self.changes.finish_start()

    def _tick(self) -> None:
        try:
            self._priorities.raise_tick()
            self._status.realtime = True
        except (OSError, AttributeError) as error:
            log.warning("the tick has no real-time priority, so a busy CPU can delay it: %s", error)
        self.loop.run()
