"""How a change is described to the manager."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self

from msgspec import Struct, structs

from duckboard import schema
from duckboard.config import editing
from duckboard.config.layers import Config, Table, read_config
from duckboard.config.settings import SLOTS, PolicySettings, Skill
from duckboard.errors import Fault
from duckboard.slots.history_file import SlotRecord, State
from duckboard.slots.plan import skill_role
from duckboard.slots.tuning import SlotTuning


class ConfigEdit(Struct, frozen=True):
    """Keys of `[policy]`, and `[[policy.skill]]` entries by name. None removes one."""

    slots: Mapping[str, str | None] = {}
    skills: Mapping[str, Table | None] = {}

    @classmethod
    def restoring(cls, record: SlotRecord, policy: PolicySettings, base: PolicySettings) -> Self:
        """What makes `policy` name the file of `record` again."""
        slot, skill = record.slot, configured_skill(policy, record.slot)
        key = None if record.override == getattr(base, slot, None) else record.override
        skills: dict[str, Table | None] = {}
        if record.skill != skill and (named := record.skill or skill):
            skills[named.name] = _as_toml(record.skill) if record.skill else None
        return cls({slot: key} if slot in SLOTS else {}, skills)

    def __bool__(self) -> bool:
        return bool(self.slots or self.skills)

    def then(self, later: "ConfigEdit") -> "ConfigEdit":
        return ConfigEdit({**self.slots, **later.slots}, {**self.skills, **later.skills})

    def without(self, other: "ConfigEdit") -> "ConfigEdit":
        return ConfigEdit(
            {slot: value for slot, value in self.slots.items() if slot not in other.slots},
            {name: table for name, table in self.skills.items() if name not in other.skills},
        )

    def applied_to(self, policy: PolicySettings, base: PolicySettings) -> PolicySettings:
        """Without a key in the upper file, that of the `base` file shows through."""
        keys = {slot: value or getattr(base, slot) for slot, value in self.slots.items()}
        skills: dict[str, Skill | None] = {skill.name: skill for skill in policy.skill}
        for name, table in self.skills.items():
            skills[name] = schema.parse(Skill, table) if table else None
        return structs.replace(policy, skill=tuple(filter(None, skills.values())), **keys)

    def write(self, config: Config, config_file: Path | None) -> bool:
        """Whether the file changed."""
        edits = []
        if self.skills:
            entries = {**skills_on_disk(config_file), **self.skills}
            edits.append(editing.set_skills(config.write_path, [e for e in entries.values() if e]))
        if self.slots:
            edits.append(editing.set_slots(config.write_path, self.slots))
        return any(edits)


class Proposal(Struct, frozen=True, kw_only=True):
    edit: ConfigEdit = ConfigEdit()
    """What to write to the config."""
    policy: PolicySettings | None = None
    """Another `[policy]` than the one that runs."""
    config: Config | None = None
    """The config as it was read again. Then every file is too."""
    reopen: Collection[str] = ()
    """The slots whose files are read again, though their paths may be the same."""

    named: Collection[str] = ()
    """The slots that a person chose a file for. Each must load, and an old failure is no bar."""
    source: str | None = None
    tuning: SlotTuning | None = None
    """None keeps the tuning of a file that already runs there."""
    trial: bool = True
    allow_mismatch: bool = False
    """Take a file although it declares that it is for another robot."""

    returning: SlotRecord | None = None
    """An earlier policy that comes back, with its own tuning."""
    ending: State = "replaced"
    why: str | None = None
    """With `ending`, what the history says of the policy that goes."""
    urgent: bool = False
    """It takes effect even if it cannot be saved yet."""
    withheld: Mapping[str, Fault] = {}
    """The slots whose file must give way to a stand-in, though the config goes on naming it."""
    at_startup: bool = False
    """Nothing waits for a trial: a file that needs one is withheld."""


def configured_skill(policy: PolicySettings, slot: str) -> Skill | None:
    return next((each for each in reversed(policy.skill) if skill_role(each.name) == slot), None)


def skills_on_disk(config_file: Path | None) -> dict[str, Table]:
    """The config's entries as they are now, by name."""
    config = read_config(config_file)
    if config.upper_fault:
        raise config.upper_fault
    return {entry["name"]: entry for entry in config.table.get("policy", {}).get("skill", ())}


def _as_toml(skill: Skill) -> Table:
    tuning = {key: v for key, v in structs.asdict(skill.params).items() if v is not None}
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in (structs.asdict(skill) | {"params": tuning}).items()
        if value not in (None, {})
    }
