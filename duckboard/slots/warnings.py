"""A file's warnings once its slot is known, and with it the scale and the job that it gets."""

from collections.abc import Iterable

from msgspec.structs import replace

from duckboard.errors import Notice
from duckboard.model.declarations import Declared, Use, entry_in_use, rejudged
from duckboard.model.manifest import ManifestFault, read_manifest
from duckboard.paths import Root
from duckboard.slots.plan import Choice, Plan


def declared_for(choice: Choice, declared: Declared, root: Root) -> Declared:
    """Slots share one network for equal bytes, but each path has its own manifest."""
    if not (path := choice.path):
        return declared
    try:
        manifest = read_manifest(path.parent, root, only=path.name)
    except ManifestFault:
        return declared  # it has changed since the gate read it
    return replace(declared, entries=manifest.entries_for(path.name) if manifest else ())


def use_in(plan: Plan, role: str, choice: Choice) -> Use:
    scale = choice.skill.params.action_scale if choice.skill else None
    if scale is None:
        scale = {
            "stand": plan.policy.standing_action_scale,
            "sitstand": 1.0,
            "ground_pick": plan.timings.ground_pick_action_scale,
        }.get(role, plan.action_scale)
    return Use(plan.policy.mode, scale, choice.skill.name if choice.skill else None)


def slot_warnings(
    role: str, of_file: Iterable[Notice], declared: Declared, use: Use
) -> tuple[Notice, ...]:
    warnings = list(of_file)
    entry = entry_in_use(declared.entries, use)
    if entry and entry.kind == "episodic" and role in ("walk", "stand"):
        text = (
            f"its manifest calls it episodic, but {role} needs a perpetual policy: "
            "add it with `duckboard skill add` instead"
        )
        warnings.append(Notice("policy.episodic", text))
    return rejudged(warnings, declared, use)
