"""Changes that touch every slot: a reload, as after a new policy set, and another mode."""

import logging
from dataclasses import replace

from msgspec import structs

from duckboard.agent.policies.history import Slots, entry_of
from duckboard.agent.policies.loader import Loader
from duckboard.agent.policies.queue import Change
from duckboard.agent.policies.trials import Trials
from duckboard.config.layers import read_config
from duckboard.config.settings import Mode
from duckboard.errors import Fault
from duckboard.slots.plan import plan_slots

log = logging.getLogger(__name__)


def reload(loader: Loader, trials: Trials, change: Change) -> None:
    """A file that no longer loads leaves its old network running."""
    old = loader.slots
    change.progress = "opening the files"
    try:
        config = read_config(loader.config_file)
        if config.upper_fault and not loader.config.upper_fault:
            raise config.upper_fault
        policy = structs.replace(config.settings.policy, mode=old.plan.policy.mode)
        new = _with_survivors(loader.open(plan_slots(policy, loader.policy_dir), {}), old)
        if not old.broken and old.plan.policy.enabled:
            _require_whole(new)
        if config.settings.duckboard.trial and trials.suit_body and not new.broken:
            _try_newcomers(loader, trials, change, new)
    except Fault as fault:
        loader.change_error = f"the reload failed, and nothing was changed: {fault}"
        log.warning("%s", loader.change_error)
        change.fault = fault
        return
    loader.config = config
    loader.offer(new)


def set_mode(loader: Loader, mode: Mode) -> None:
    new = loader.open_changes(loader.plan(mode=mode))
    if not loader.slots.broken:
        _require_whole(new)
    loader.offer(new)


def _with_survivors(new: Slots, old: Slots) -> Slots:
    outcomes = dict(new.outcomes)
    for role, outcome in new.outcomes.items():
        before = old.outcomes.get(role)
        if outcome.error and before and before.opened and before.choice.overridden:
            default_fault = None if old.broken else outcome.default_fault
            outcomes[role] = replace(before, error=outcome.error, default_fault=default_fault)
    return replace(new, outcomes=outcomes)


def _try_newcomers(loader: Loader, trials: Trials, change: Change, new: Slots) -> None:
    entries = [entry_of(new, role) for role, each in new.outcomes.items() if not each.error]
    admitted = [
        trials.admit(change, new, replace(entry, probation=not entry.is_default))
        for entry in entries
        if entry.digest and entry.digest != entry_of(loader.slots, entry.role).digest
    ]
    for entry in admitted:
        loader.history.expect(entry)


def _require_whole(slots: Slots) -> None:
    for fault in slots.runtime_fault, *(each.default_fault for each in slots.outcomes.values()):
        if fault:
            raise fault
