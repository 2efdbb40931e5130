"""A new skill's settings, from the manifest beside its policy."""

from pathlib import Path
from typing import Any

from duckboard.errors import ConfigFault
from duckboard.model.manifest import Entry, read_manifest
from duckboard.quantities import MAX_COMMAND


def skill_fields(name: str, policy: Path, duration: float | None) -> dict[str, Any]:
    """The params of `robot.setSkill`. A `duration` that is given wins over the manifest's."""
    entry = _entry_for(policy)
    fields: dict[str, Any] = {"name": name, "duration": duration}
    if not entry:
        return fields
    if entry.encoding in ("phase", "posture_flag"):
        slot = "ground_pick" if entry.encoding == "phase" else "sitstand"
        raise ConfigFault(
            f"needs a {entry.encoding} command, its manifest says, and a skill's is constant",
            expected="a policy that takes a constant command",
            found=f"command.encoding {entry.encoding}",
            fix=f"load it into the slot that sends such a command: duckboard load {slot} ...",
            path=policy,
        )
    return fields | {
        "duration": duration or entry.duration_s,
        "command": _twist(entry.fields.get("command")),
        "unwind": list(entry.idle) if any(entry.idle) else None,
        "unwind_s": entry.unwind_s,
        "chain": entry.chain or None,
        "action_scale": entry.action_scale,
        "entry_pose": entry.entry_pose,
    }


def _entry_for(policy: Path) -> Entry | None:
    """A manifest of one policy speaks of the file beside it, whatever that has been named."""
    if not (manifest := read_manifest(policy.parent)):
        return None
    own = (e for e in manifest.entries if e.file == policy.name or not manifest.is_set)
    return next(own, None)


def _twist(command: object) -> list[float] | None:
    """Most manifests describe the twist in words, which are only for display."""
    twist: Any = command.get("twist") if isinstance(command, dict) else command
    match twist:
        case [_, _, _] if all(type(v) in (int, float) and abs(v) <= MAX_COMMAND for v in twist):
            return [float(value) for value in twist]
    return None
