"""Stores a fit that a client has made, since only the agent may write to its state folder."""

import asyncio
from concurrent.futures import Executor
from pathlib import Path

from msgspec import Struct

from duckboard.agent.rpc.routes import method
from duckboard.errors import Fault, Notice
from duckboard.fit.repairs import present_origin
from duckboard.fit.result import Fit
from duckboard.fit.store import store_fit
from duckboard.protocol.answers import Intent, Saved, refused
from duckboard.recording.origin import Origin


class StoreFit(Struct, frozen=True):
    fit: Fit
    origin: Origin


class FitMethods:
    def __init__(self, state_dir: Path | None, body: str, worker: Executor) -> None:
        """There is no `state_dir` for a simulation that runs in a robot's own."""
        self._state_dir, self._body, self._worker = state_dir, body, worker

    @method("duckboard.storeFit")
    async def store(self, given: StoreFit) -> Intent:
        return await asyncio.wrap_future(self._worker.submit(self._store, given))

    def _store(self, given: StoreFit) -> Intent:
        if not self._state_dir:
            text = (
                "this is no robot, and the state folder is a robot's: give the agent a --state-dir"
            )
            return refused(Notice("fit.simulated", text))
        if not given.fit.tells_something:
            return refused(Notice("fit.cannot_tell", "the fit is poor, and has no finding"))
        try:
            present = present_origin(self._state_dir, self._body)
            path = store_fit(given.fit, given.origin, self._state_dir, present)
        except Fault as fault:
            return refused(fault)
        except (OSError, ValueError) as error:
            return refused(Notice("fit.not_saved", f"it cannot be written: {error}"))
        return Saved(accepted=True, path=str(path))
