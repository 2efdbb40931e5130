"""Compares two reports of the slots, from `duckboard check` or from `robot.policies`."""

from collections.abc import Iterable

from duckboard.protocol.jsonrpc import Json
from duckboard.protocol.policies import SkillSlot, Slot

Entries = Iterable[Slot | SkillSlot]


def entries_of(report: Json) -> Entries:
    """From the document of any release's `check`."""
    slots, skills = report.get("slots") or (), report.get("skills") or ()
    return [*map(Slot.read, slots), *map(SkillSlot.read, skills)]


def _by_name(entries: Entries) -> dict[str, Slot | SkillSlot]:
    return {
        f"slot {each.slot}" if isinstance(each, Slot) else f"skill {each.name}": each
        for each in entries
    }


def slot_errors(report: Json) -> list[str]:
    entries = _by_name(entries_of(report))
    return [f"{name}: {each.error}" for name, each in entries.items() if each.error]


def lost_slots(before: Entries, after: Entries, *, may_drop: bool) -> list[str]:
    """What loaded before and no longer does. A policy set `may_drop` a skill on purpose."""
    now = _by_name(after)
    lost = []
    for name, old in _by_name(before).items():
        if old.digest and not old.error:
            new = now.get(name)
            if new and new.error:
                lost.append(f"{name} no longer loads: {new.error}")
            elif not (may_drop or (new and new.digest)):
                lost.append(f"{name} is no longer loaded")
    return lost
