"""The network table: each way to drive, with its network, twist, scale, gain and duration."""

import math
from dataclasses import dataclass

from duckboard.config.settings import MAX_GAIN, Skill
from duckboard.config.validation import Validation
from duckboard.control.commands import STANDING_TWIST, STILL, Vector
from duckboard.policy.network import Network

_SEATED_TWIST = (1.0, 0.0, 0.0)


def ticks_in(seconds: float, hz: int) -> int:
    return math.ceil(round(seconds * hz, 6))


@dataclass(frozen=True, slots=True)
class Motion:
    label: str
    role: str
    network: Network
    scale: float
    gain: int
    twist: Vector = STILL
    ticks: int = 0


@dataclass(frozen=True, slots=True)
class SkillMotions:
    run: Motion
    unwind: Motion
    chains: bool


class MotionTable:
    """Built by the loader, and taken by the tick whole. Without `walk`, nothing drives."""

    def __init__(self, slots: Validation[Network], hz: int) -> None:
        self.slots = slots
        self.broken = slots.broken
        self.unavailable = self.broken or "policies are disabled (policy.enabled = false)"
        """Why nothing drives, where there is no `walk`."""
        self.policy = policy = slots.plan.policy
        timings = slots.plan.timings
        opened = {role: each.opened for role, each in slots.outcomes.items() if each.opened}
        self.networks = {} if self.broken else opened
        self.pick_period_ticks = timings.ground_pick_period_s * hz
        self.settle_ticks = ticks_in(timings.settle_s, hz)

        standing = policy.standing_gain_ratio
        pick_s = timings.ground_pick_period_s * timings.ground_pick_end_phase
        self.walk = self._motion("walk", "walk", slots.plan.action_scale, 1.0)
        self.stand = self._motion("stand", "stand", policy.standing_action_scale, standing)
        self.sit = self._motion("sit", "sitstand", 1.0, 1.0, _SEATED_TWIST)
        self.rise = self._motion(
            "rise",
            "sitstand",
            1.0,
            standing if self.stand else 1.0,
            STILL,
            ticks_in(timings.rise_s, hz),
        )
        self.ground_pick = self._motion(
            "ground_pick",
            "ground_pick",
            timings.ground_pick_action_scale,
            policy.ground_pick_gain_ratio,
            ticks=ticks_in(pick_s, hz),
        )
        self.skills: dict[str, SkillMotions] = {}
        for role in slots.plan.skill_roles:
            if role in self.networks and (skill := slots.outcomes[role].choice.skill):
                run_ticks = ticks_in(skill.duration or 0, hz)
                unwind_ticks = ticks_in(skill.unwind_s, hz)
                self.skills[skill.name] = SkillMotions(
                    self._stage(skill, skill.name, role, skill.command, run_ticks),
                    self._stage(skill, f"{skill.name}:unwind", role, skill.unwind, unwind_ticks),
                    skill.chain,
                )

    def _motion(
        self,
        label: str,
        role: str,
        scale: float,
        ratio: float,
        twist: Vector = STILL,
        ticks: int = 0,
    ) -> Motion | None:
        network = self.networks.get(role)
        if not network:
            return None
        return Motion(label, role, network, scale, self._gain(ratio), twist, ticks)

    def _stage(self, skill: Skill, label: str, role: str, twist: Vector, ticks: int) -> Motion:
        scale, ratio = self.slots.plan.action_scale, 1.0
        if self.stand and math.hypot(*twist) <= STANDING_TWIST:
            scale, ratio = self.policy.standing_action_scale, self.policy.standing_gain_ratio
        own = skill.params
        scale = scale if own.action_scale is None else own.action_scale
        ratio = ratio if own.gain_ratio is None else own.gain_ratio
        return Motion(label, role, self.networks[role], scale, self._gain(ratio), twist, ticks)

    def _gain(self, ratio: float) -> int:
        return min(round(self.policy.gain * ratio), MAX_GAIN)
