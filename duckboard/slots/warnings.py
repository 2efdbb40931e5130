"""A file's warnings once its slot is known, and with it the scale and the job that it gets."""

from collections.abc import Iterable

from duckboard.errors import Notice
from duckboard.model.declarations import DeclaredScale, scale_warning
from duckboard.model.manifest import ManifestFault, read_manifest
from duckboard.paths import Root
from duckboard.slots.plan import Choice, Plan
from duckboard.slots.tuning import SlotTuning


def slot_warnings(
    plan: Plan, role: str, choice: Choice, of_file: Iterable[Notice], root: Root
) -> tuple[Notice, ...]:
    warnings: list[Notice | None] = []
    scales: dict[str, float | None] = {}
    for warning in of_file:
        if isinstance(warning, DeclaredScale):
            scales[warning.where] = warning.scale
        else:
            warnings.append(warning)
    try:
        path = choice.path
        manifest = read_manifest(path.parent, root, only=path.name) if path else None
    except ManifestFault:
        manifest = None  # it has changed since the gate read it
    for entry in manifest.entries[:1] if manifest and role in ("walk", "stand") else ():
        scales["manifest"] = entry.action_scale
        if entry.kind == "episodic":
            text = (
                f"its manifest calls it episodic, but {role} needs a perpetual policy: "
                "add it with `duckboard skill add` instead"
            )
            warnings.append(Notice("policy.episodic", text))
    used = _scale_in_use(plan, role, choice)
    warnings += [scale_warning(scale, used, where) for where, scale in scales.items()]
    return tuple(filter(None, warnings))


def with_tuning(warnings: Iterable[Notice], tuning: SlotTuning) -> tuple[Notice, ...]:
    """A slot's own scale wins over the config's, so a declared one is held to that instead."""
    used = tuning.action_scale
    judged = (
        scale_warning(each.scale, used, each.where)
        if isinstance(each, DeclaredScale) and used is not None
        else each
        for each in warnings
    )
    return tuple(filter(None, judged))


def _scale_in_use(plan: Plan, role: str, choice: Choice) -> float:
    if choice.skill and choice.skill.params.action_scale is not None:
        return choice.skill.params.action_scale
    return {
        "stand": plan.policy.standing_action_scale,
        "sitstand": 1.0,
        "ground_pick": plan.timings.ground_pick_action_scale,
    }.get(role, plan.action_scale)
