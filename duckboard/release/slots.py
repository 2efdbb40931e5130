"""Compares two reports of the slots, from `duckboard check` or from `robot.policies`."""

from duckboard.protocol.jsonrpc import Json


def _entries(report: Json) -> dict[str, Json]:
    slots = {f"slot {entry.get('slot')}": entry for entry in report.get("slots") or []}
    skills = (entry for entry in report.get("skills") or [] if isinstance(entry, dict))
    return slots | {f"skill {entry.get('name')}": entry for entry in skills}


def _error(entry: Json) -> str | None:
    error = entry.get("error")
    return error.get("message") if isinstance(error, dict) else error


def slot_errors(report: Json) -> list[str]:
    return [
        f"{name}: {error}" for name, each in _entries(report).items() if (error := _error(each))
    ]


def lost_slots(before: Json, after: Json, *, may_drop: bool) -> list[str]:
    """What loaded before and no longer does. A policy set `may_drop` a skill on purpose."""
    now = _entries(after)
    lost = []
    for name, entry in _entries(before).items():
        if entry.get("digest") and not _error(entry):
            if error := _error(now.get(name, {})):
                lost.append(f"{name} no longer loads: {error}")
            elif not (may_drop or now.get(name, {}).get("digest")):
                lost.append(f"{name} is no longer loaded")
    return lost
