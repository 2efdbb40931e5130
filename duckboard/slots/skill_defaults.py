"""A new skill's settings, from the manifest beside its policy."""

from pathlib import Path
from typing import Any

from duckboard.errors import ConfigFault
from duckboard.model.declarations import Use, entry_in_use
from duckboard.model.manifest import read_manifest


def skill_fields(name: str, policy: Path, duration: float | None) -> dict[str, Any]:
    """The params of `robot.setSkill`. A `duration` that is given wins over the manifest's."""
    manifest = read_manifest(policy.parent)
    entry = entry_in_use(manifest.entries_for(policy.name), Use(skill=name)) if manifest else None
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
        "command": list(entry.twist) if any(entry.twist) else None,
        "unwind": list(entry.idle) if any(entry.idle) else None,
        "unwind_s": entry.unwind_s,
        "chain": entry.chain or None,
        "action_scale": entry.action_scale,
        "entry_pose": entry.entry_pose,
    }
