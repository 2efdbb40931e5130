"""From a client's params to a change: the checks that need no file, and who does the work."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path

from duckboard.agent.policies.loader import Loader
from duckboard.agent.policies.loads import Loads
from duckboard.agent.policies.queue import Change, ChangeQueue
from duckboard.agent.policies.trials import Trials
from duckboard.agent.policies.upkeep import Upkeep
from duckboard.agent.policies.way_back import NothingToUndo
from duckboard.config.layers import Table
from duckboard.config.settings import SLOTS, is_off
from duckboard.errors import Notice
from duckboard.policy.gate import Gate
from duckboard.protocol import params

log = logging.getLogger(__name__)


class Changes:
    def __init__(
        self, loader: Loader, gate: Gate, body: str, worker: Executor, clock: Callable[[], float]
    ) -> None:
        self.loader = loader
        self.trials = Trials(loader, gate, body)
        self.loads = Loads(loader, self.trials)
        self.queue = ChangeQueue(worker, self._show_failure)
        self.upkeep = Upkeep(loader, gate, self.trials, self.queue, worker, clock)

    def _show_failure(self, change: Change) -> None:
        """A client that has had its answer looks to the slot, or to `change_error`."""
        loader, fault = self.loader, change.fault
        assert fault
        if loader.stopping:
            return
        role = next(iter(change.roles)) if len(change.roles) == 1 else change.culprit
        if role in SLOTS:
            if not isinstance(fault, NothingToUndo):
                loader.show_errors({role: fault}, loader.change_error)
        else:
            log.warning("a change failed: %s", fault)
            loader.change_error = loader.change_error or f"a change failed: {fault}"


def slots_wanted(wish: params.LoadPolicy) -> dict[str, str | None] | Notice:
    if wish.slot is None and wish.path is not None:
        return Notice("slot.missing", f"a path needs a slot, one of: {', '.join(SLOTS)}")
    if wish.slot is not None and wish.slot not in SLOTS:
        text = f"unknown slot {wish.slot!r:.80}, expected one of: {', '.join(SLOTS)}"
        return Notice("slot.unknown", text)
    value = "none" if is_off(wish.path) else wish.path
    return _path_refusal(wish.path) or dict.fromkeys([wish.slot] if wish.slot else SLOTS, value)


def skill_refusal(wish: params.SetSkill) -> Notice | None:
    if not wish.name.isprintable():
        text = f"a skill's name must be printable, found {wish.name!r:.80}"
        return Notice("skill.bad_name", text)
    return _path_refusal(wish.path)


def skill_fields(wish: params.SetSkill) -> Table:
    """What was given, as the keys of a `[[policy.skill]]` entry."""
    given = {
        name: list(value) if isinstance(value, tuple) else value
        for name in params.SetSkill.__struct_fields__
        if (value := getattr(wish, name)) is not None and name != "overridden"
    }
    if tuning := {key: given.pop(key) for key in ("action_scale", "gain_ratio") if key in given}:
        given["params"] = tuning
    return given


def _path_refusal(path: str | None) -> Notice | None:
    if path is None or is_off(path):
        return None
    if not Path(path).is_absolute():
        text = f"the path must be absolute, found the relative {path!r:.200}"
        return Notice("path.relative", text)
    if not path.isprintable():
        return Notice("path.unprintable", f"the path must be printable, found {path!r:.200}")
    return None
