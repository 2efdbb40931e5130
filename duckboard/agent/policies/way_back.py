"""Returns a role to the policy before: on request, or when a new one fails its probation."""

import logging
from dataclasses import replace

from msgspec import structs

from duckboard.agent.policies import copies
from duckboard.agent.policies.history import Slots, entry_of
from duckboard.agent.policies.loader import Loader
from duckboard.agent.policies.loads import configured_skills
from duckboard.agent.policies.queue import Change
from duckboard.config import editing
from duckboard.config.settings import SLOTS, Skill
from duckboard.control.phases import PhaseEvent, Trouble
from duckboard.errors import Fault, Notice
from duckboard.model.errors import PolicyFault
from duckboard.slots.history_file import Entry, State
from duckboard.slots.plan import skill_role

log = logging.getLogger(__name__)
PROBATION_S = 60


class NothingToUndo(Fault):
    code = "undo.nothing"


class NoWayBack(PolicyFault):
    code = "probation.no_way_back"


def on_probation(entry: Entry) -> bool:
    return entry.state == "running" and entry.probation and entry.driven_s < PROBATION_S


def fails_probation(loader: Loader, trouble: Trouble) -> Entry | None:
    entry = loader.history.running(trouble.role or "")
    if not entry or trouble.event not in (PhaseEvent.RUNAWAY, PhaseEvent.PARKED):
        return None
    guilty = entry.digest == trouble.digest and on_probation(loader.history.up_to_date(entry))
    return entry if guilty else None


def withdraw(loader: Loader, change: Change, entry: Entry, trouble: Trouble) -> None:
    """The guard has withdrawn the enable, and nothing here gives it back."""
    change.accept()  # nobody waits for an answer, so a failure must show in the slot
    now = loader.history.running(entry.role)
    if now and now.loaded_at == entry.loaded_at:  # no other change came first
        why = f"{entry.source or entry.path} failed its probation: {trouble.text}"
        log.warning("%s: %s", entry.role, why)
        try:
            undo(loader, change, entry.role, "withdrawn", why)
        except NothingToUndo as fault:
            raise NoWayBack(
                f"it failed its probation, and stays: {fault}",
                expected=fault.expected,
                found=fault.found,
                fix=fault.fix,
            ) from None


def undo(
    loader: Loader, change: Change, role: str, ending: State = "undone", why: str | None = None
) -> None:
    """Nothing is tried on the twin: what comes back has run here, and a way back must be open."""
    loader.require_enabled()
    before, new = _nearest(loader, change, role)
    now = entry_of(new, role)
    note = why and f"back in place, because {why}"
    back = (
        replace(before, note=note) if before and before.same_file(now) else replace(now, note=note)
    )
    loader.history.expect(back)
    try:
        _save(loader, now)
    except Fault as fault:
        if ending == "undone":
            loader.history.abandon(role)
            raise
        loader.offer(new, f"a withdrawn policy stays in the config: {fault}", ending, why)
    else:
        loader.offer(new, None, ending, why)
    change.installed = loader.history.describing(new, role)


def _nearest(loader: Loader, change: Change, role: str) -> tuple[Entry | None, Slots]:
    """The latest earlier policy that still loads; failing that, the default."""
    for entry in loader.history.earlier(role):
        new = _open(loader, entry)
        if not (reason := _why_gone(entry, new)):
            return entry, new
        if copy := copies.rescue(entry, loader.state_dir):
            new = _open(loader, copy)
            if not _why_gone(copy, new):
                loader.history.update(entry, copy)
                change.warnings.append(Notice("undo.from_copy", f"{role}: a copy runs of {reason}"))
                return copy, new
        change.warnings.append(Notice("undo.skipped", f"{role}: passed over {reason}"))
    if not entry_of(loader.slots, role).is_default:
        base = getattr(loader.config.beneath.policy, role) if role in SLOTS else None
        new = _open(loader, Entry(role, "replaced", override=base))
        differs = not entry_of(new, role).same_file(entry_of(loader.slots, role))
        if differs and not (role in new.outcomes and new.outcomes[role].error):
            return None, new
    raise NothingToUndo(
        f"{role} has no earlier policy to return to",
        expected="a policy that ran there before, and still loads",
        found="; ".join(map(str, change.warnings)) or "none",
        fix=f"see `duckboard history {role}`, and load the one that you want",
    )


def _why_gone(entry: Entry, new: Slots) -> Fault | str | None:
    if entry.role in new.outcomes and (error := new.outcomes[entry.role].error):
        return error
    same = entry.is_default or entry.digest == entry_of(new, entry.role).digest
    return None if same else f"{entry.path}: it has been overwritten since"


def _open(loader: Loader, entry: Entry) -> Slots:
    role, skills = entry.role, loader.slots.plan.policy.skill
    others = tuple(skill for skill in skills if skill_role(skill.name) != role)
    slot = {role: entry.override} if role in SLOTS else {}
    plan = loader.plan(skill=(*others, entry.skill) if entry.skill else others, **slot)
    new = loader.open_changes(plan, again=[role])
    if new.runtime_fault:
        raise new.runtime_fault
    return new


def _save(loader: Loader, entry: Entry) -> None:
    role, path = entry.role, loader.config.write_path
    if entry.skill != entry_of(loader.slots, role).skill:
        skills = {n: e for n, e in configured_skills(loader).items() if skill_role(n) != role}
        if entry.skill:
            skills[entry.skill.name] = _as_toml(entry.skill)
        editing.set_skills(path, list(skills.values()))
    if role in SLOTS:
        shows_through = entry.override == getattr(loader.config.beneath.policy, role)
        editing.set_slots(path, {role: None if shows_through else entry.override})


def _as_toml(skill: Skill) -> dict[str, object]:
    tuning = {k: v for k, v in structs.asdict(skill.params).items() if v is not None}
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in (structs.asdict(skill) | {"params": tuning}).items()
        if value not in (None, {})
    }
