"""What the slots and skills run."""

from collections.abc import Mapping, Sequence

from duckboard.protocol.message import Message


class PolicyFile(Message):
    """The file of a slot or a skill. robotd sends no digest and no warnings."""

    path: str | None
    origin: str | None
    overridden: bool
    error: str | None
    digest: str | None
    warnings: Sequence[str]
    warning_codes: Sequence[str]
    """One for each of `warnings`."""
    error_code: str | None = None
    source: str | None = None
    """Where `duckboard load` got it."""
    tuning: Mapping[str, float] | None = None
    trial: str | None = None
    """passed, failed or inconclusive. None where it has had no trial."""
    probation: bool = False


class Slot(PolicyFile):
    slot: str


class SkillSlot(PolicyFile):
    name: str
    duration: float | None


class Policies(Message):
    mode: str
    enabled: bool | None
    """The config's `policy.enabled`."""
    slots: Sequence[Slot]
    skills: Sequence[str]
    homed: bool
    sitting: bool
    pending: bool | None
    """Whether an accepted change has yet to run. robotd does not say."""
    change_error: str | None = None

    def slot(self, name: str) -> Slot | None:
        return next((each for each in self.slots if each.slot == name), None)


class Skill(Message):
    name: str
    path: str | None
    duration: float | None
    command: Sequence[float]
    unwind: Sequence[float]
    unwind_s: float
    chain: bool
    action_scale: float | None
    gain_ratio: float | None
    overridden: bool
    entry_pose: str | None = None


class Skills(Message):
    skills: Sequence[Skill]
    built_in: Sequence[str]


class CurrentMode(Message):
    mode: str


class ModelApi(Message):
    model_api: int
