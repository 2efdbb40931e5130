"""From settings and the set's manifest to a plan: which files each slot and skill may run."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from duckboard import paths
from duckboard.config.settings import SLOTS, PolicySettings, Skill, SkillTuning, is_off
from duckboard.errors import ConfigFault, Notice
from duckboard.model.declarations import DEFAULT_SCALES, Use
from duckboard.model.manifest import Entry, ManifestFault, read_manifest
from duckboard.paths import LIVE, Root
from duckboard.robot import CONTROL_HZ

RESERVED_SKILLS = ("ground_pick", "sit_toggle")
_DEFAULT_FILES = {
    "walk": {
        "walk": "velstand.onnx",
        "sitstand": "alpha_sitstand.onnx",
        "ground_pick": "alpha_ground_pick.onnx",
    },
    "roller": {
        "walk": "roller.onnx",
        "sitstand": "alpha_sitstand.onnx",
        "ground_pick": "roller_crouch.onnx",
    },
}
_SLOT_SKILLS = {
    "kick_left": Skill("kick_left", 0.5, "ball_kick_left.onnx"),
    "kick_right": Skill("kick_right", 0.5, "ball_kick_right.onnx"),
    "roulade": Skill("roulade", 1.0, "roulade.onnx", chain=True),
}


class Choice(Struct, frozen=True):
    """One thing to try in a slot. Without a path the slot is off."""

    path: Path | None
    overridden: bool = False
    skill: Skill | None = None
    fault: ConfigFault | None = None
    """Set where the config itself makes this choice unusable."""


class Timings(Struct, frozen=True):
    ground_pick_period_s: float
    ground_pick_end_phase: float
    ground_pick_action_scale: float
    rise_s: float
    settle_s: float


class Plan(Struct, frozen=True):
    policy: PolicySettings
    folder: Path
    choices: dict[str, tuple[Choice, ...]]
    """For each role, what to try in order; the default is last."""
    skill_roles: tuple[str, ...]
    action_scale: float
    timings: Timings
    warnings: tuple[Notice, ...]
    hz: int = CONTROL_HZ

    def use(self, role: str, choice: Choice) -> Use:
        """How a file would be run there, before any tuning of its own."""
        scale = choice.skill.params.action_scale if choice.skill else None
        if scale is None:
            scale = {
                "stand": self.policy.standing_action_scale,
                "sitstand": 1.0,
                "ground_pick": self.timings.ground_pick_action_scale,
            }.get(role, self.action_scale)
        return Use(self.policy.mode, scale, choice.skill.name if choice.skill else None, self.hz)

    def origin(self, path: Path) -> str:
        path = Path(os.path.normpath(path))
        official = (self.folder, paths.COMMUNITY_POLICIES / "pollen-robotics")
        if any(path.is_relative_to(folder) for folder in official):
            return "official"
        return "community" if path.is_relative_to(paths.COMMUNITY_POLICIES) else "local"


def skill_role(name: str) -> str:
    """A role is a slot's name, or `skill NAME` for a skill that has no slot."""
    return name if name in _SLOT_SKILLS else f"skill {name}"


def plan_slots(policy: PolicySettings, folder: Path | None = None, root: Root = LIVE) -> Plan:
    folder = Path(os.path.abspath(folder)) if folder else paths.default_policy_dir(root)
    try:
        manifest = read_manifest(folder, root)
    except ManifestFault:
        manifest = None  # the gate reports it, for each file beside it
    entries = manifest.entries if manifest and manifest.is_set else ()

    def exists(file: str | None) -> bool:
        return file is not None and os.path.lexists(root.locate(folder / file))

    files = _DEFAULT_FILES[policy.mode]
    choices = {slot: [Choice(folder / files[slot] if slot in files else None)] for slot in SLOTS}
    defaults = [_skill_from(entry) for entry in entries if _is_skill(entry)] or [
        skill for skill in _SLOT_SKILLS.values() if not entries or exists(skill.path)
    ]
    for skill in defaults:
        choices[skill_role(skill.name)] = [Choice(folder / str(skill.path), skill=skill)]
    for skill in {skill.name: skill for skill in policy.skill}.values():
        tried = choices.setdefault(skill_role(skill.name), [Choice(None)])
        own_file = f"{skill.name}.onnx"
        file = own_file if exists(own_file) or not tried[0].path else str(tried[0].path)
        tried.insert(0, _configured(replace(skill, path=skill.path or file), tried[0], folder))
    for slot in SLOTS:
        if (value := getattr(policy, slot)) is not None:
            choices[slot].insert(0, _override(slot, value, choices[slot][0], folder))
    skill_names = [skill.name for skill in (*defaults, *policy.skill, *_SLOT_SKILLS.values())]
    return Plan(
        policy=policy,
        folder=folder,
        choices={role: tuple(tried) for role, tried in choices.items()},
        skill_roles=tuple(dict.fromkeys(map(skill_role, skill_names))),
        action_scale=_first(policy.action_scale, otherwise=DEFAULT_SCALES[policy.mode]),
        timings=_timings(policy, entries),
        warnings=manifest.warnings if manifest else (),
    )


def _is_skill(entry: Entry) -> bool:
    scripted = entry.kind == "episodic" and entry.encoding == "constant"
    return scripted and bool(entry.duration_s) and entry.name not in RESERVED_SKILLS


def _skill_from(entry: Entry) -> Skill:
    return Skill(
        entry.name,
        entry.duration_s,
        entry.file,
        command=entry.twist,
        unwind=entry.idle,
        unwind_s=entry.unwind_s or 0.0,
        chain=entry.chain,
        entry_pose=entry.entry_pose,
        params=SkillTuning(entry.action_scale),
    )


def _configured(skill: Skill, replaced: Choice, folder: Path) -> Choice:
    if is_off(skill.path):
        return Choice(None, overridden=True)
    if skill.duration is None and replaced.skill:
        skill = replace(skill, duration=replaced.skill.duration)
    fault = None
    if skill.name in RESERVED_SKILLS or not skill.name:
        fault = ConfigFault(
            f"a skill cannot be named {skill.name!r}",
            expected=f"a name other than {' and '.join(RESERVED_SKILLS)}, which are reserved",
            found=repr(skill.name),
            fix="rename the [[policy.skill]] entry",
        )
    elif not skill.duration:
        fault = ConfigFault(
            f"skill {skill.name} has no duration",
            expected="a duration above 0 seconds",
            found="none",
            fix="give `skill add` a --duration, or add `duration` to its [[policy.skill]] entry",
        )
    return Choice(folder / str(skill.path), overridden=True, skill=skill, fault=fault)


def _override(slot: str, value: str, replaced: Choice, folder: Path) -> Choice:
    if not is_off(value):
        skill = replaced.skill if replaced.skill and not replaced.fault else _SLOT_SKILLS.get(slot)
        return Choice(folder / value, overridden=True, skill=skill)
    fault = ConfigFault(
        'walk cannot be "none": the robot needs a walking policy',
        expected="a policy's path",
        found='"none"',
        fix="run `duckboard reset walk`; to run no policy at all, set policy.enabled = false",
    )
    return Choice(None, overridden=True, fault=fault if slot == "walk" else None)


def _timings(policy: PolicySettings, entries: tuple[Entry, ...]) -> Timings:
    wheels = policy.mode == "roller"
    pick = next((e for e in entries if e.encoding == "phase" and e.mode == policy.mode), None)
    seat = next((e for e in entries if e.encoding == "posture_flag"), None)
    period_s, end_phase, scale = (
        (pick.period_s, pick.end_phase, pick.action_scale) if pick else (None, None, None)
    )
    return Timings(
        ground_pick_period_s=policy.ground_pick_period or period_s or (3.0 if wheels else 4.0),
        ground_pick_end_phase=end_phase or 0.7,
        ground_pick_action_scale=_first(
            policy.ground_pick_action_scale, scale, otherwise=0.8 if wheels else 1.0
        ),
        rise_s=(seat.unwind_s if seat else None) or 1.0,
        settle_s=(seat.ramp_s if seat else None) or 2.0,
    )


def _first(*values: float | None, otherwise: float) -> float:
    return next((value for value in values if value is not None), otherwise)
