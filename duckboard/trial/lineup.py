"""What a trial tries: one policy in its slot, with the robot's settings and the slots beside it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec import Struct

from duckboard.bodies.twin.figures import Figures
from duckboard.config.settings import Settings, Skill
from duckboard.policy.verdict import Verdict
from duckboard.slots.tuning import SlotTuning
from duckboard.slots.validation import Outcome, Validation

if TYPE_CHECKING:
    from duckboard.policy.network import Network


class Lineup(Struct, frozen=True):
    role: str
    slots: Validation[Verdict]
    """Only the roles that take part: the one on trial, and those that balance the robot for it."""
    settings: Settings
    tunings: Mapping[str, SlotTuning]
    robot_model: Path | None = None
    """The author's own MuJoCo robot, in place of the twin."""
    figures: Figures | None = None
    """One particular robot, in place of the usual one."""

    @classmethod
    def of(
        cls,
        role: str,
        slots: "Validation[Network | Verdict]",
        settings: Settings,
        tunings: Mapping[str, SlotTuning] | None = None,
        robot_model: Path | None = None,
        figures: Figures | None = None,
    ) -> Self:
        """From all of a robot's slots, with the policy on trial already open in `role`."""
        roles = role, *balancers_of(role)
        outcomes = {
            name: Outcome(
                each.choice, _file(each.opened) if each.opened and name in roles else None
            )
            for name, each in slots.outcomes.items()
        }
        tuned = {name: tuning for name, tuning in (tunings or {}).items() if name in roles}
        return cls(role, Validation(slots.plan, outcomes), settings, tuned, robot_model, figures)

    @property
    def policy(self) -> Verdict:
        opened = self.slots.outcomes[self.role].opened
        assert opened, "an empty slot has no trial"
        return opened

    @property
    def skill(self) -> Skill | None:
        return self.slots.outcomes[self.role].choice.skill

    @property
    def has_balancer(self) -> bool:
        """Whether another policy holds the robot up while it stands."""
        return any(role != self.role and each.opened for role, each in self.slots.outcomes.items())


def balancers_of(role: str) -> tuple[str, ...]:
    """The slots that drive before and after this one."""
    return {"walk": ("stand",), "stand": ()}.get(role, ("walk", "stand"))


def _file(opened: "Network | Verdict") -> Verdict:
    """A session cannot be sent to another process, which opens the same bytes instead."""
    if isinstance(opened, Verdict):
        return opened
    return Verdict(opened.path, opened.digest, opened.recurrent, needs_runtime="")
