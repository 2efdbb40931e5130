"""The network table: each way to drive, with its network, twist, scale, gain and duration."""

import math
from collections.abc import Mapping

from msgspec import Struct

from duckboard.config.settings import Skill
from duckboard.control.commands import STANDING_TWIST, STILL, Vector
from duckboard.errors import Notice
from duckboard.policy.network import Network
from duckboard.quantities import MAX_GAIN
from duckboard.slots.tuning import UNTUNED, SlotTuning
from duckboard.slots.validation import Validation

_SEATED_TWIST = (1.0, 0.0, 0.0)


def ticks_in(seconds: float, hz: int) -> int:
    return math.ceil(round(seconds * hz, 6))


class Motion(Struct, frozen=True):
    label: str
    role: str
    network: Network
    scale: float
    gain: int
    lowpass: tuple[float, float]
    """Of the legs, and of the head."""
    twist: Vector = STILL
    ticks: int = 0


class SkillMotions(Struct, frozen=True):
    run: Motion
    unwind: Motion
    chains: bool
    seated: bool
    """It starts from the seat, and ends there."""


class MotionTable:
    """Built by the manager, and taken by the tick whole. Without `walk`, nothing drives."""

    def __init__(
        self, slots: Validation[Network], hz: int, tunings: Mapping[str, SlotTuning] | None = None
    ) -> None:
        self.slots = slots
        self.tunings = dict(tunings or {})
        """By role. What one sets wins over the config."""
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
                    seated=(skill.entry_pose or "").lower() == "seated",
                )

    def lacks(self, name: str) -> Notice | None:
        """Why `robot.do` knows nothing of this name."""
        built_in = {"ground_pick": self.ground_pick, "sit_toggle": self.sit}
        if name in self.skills or built_in.get(name):
            return None
        if name in built_in:
            slot = "sitstand" if name == "sit_toggle" else name
            return Notice("do.no_policy", f"no {slot} policy is loaded")
        known = ", ".join([*self.skills, *filter(built_in.get, built_in)]) or "none"
        return Notice("do.unknown", f"no skill named {name!r:.80}; this robot has: {known}")

    def continues(self, motion: Motion, old: "MotionTable") -> bool:
        """Whether `motion`, of the table `old`, can go on in this one with no stop."""
        role = motion.role
        return (
            self.policy.mode == old.policy.mode
            and self.networks.get(role) is motion.network
            and self.tunings.get(role, UNTUNED) == old.tunings.get(role, UNTUNED)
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
        policy, own = self.policy, self.tunings.get(role, UNTUNED)
        gain = min(round(policy.gain * ratio), MAX_GAIN) if own.gain is None else own.gain
        lowpass = (
            policy.legs_lowpass if own.legs_lowpass is None else own.legs_lowpass,
            policy.head_lowpass if own.head_lowpass is None else own.head_lowpass,
        )
        scale = scale if own.action_scale is None else own.action_scale
        return Motion(label, role, network, scale, gain, lowpass, twist, ticks)

    def _stage(self, skill: Skill, label: str, role: str, twist: Vector, ticks: int) -> Motion:
        scale, ratio = self.slots.plan.action_scale, 1.0
        if self.stand and math.hypot(*twist) <= STANDING_TWIST:
            scale, ratio = self.policy.standing_action_scale, self.policy.standing_gain_ratio
        own = skill.params
        scale = scale if own.action_scale is None else own.action_scale
        ratio = ratio if own.gain_ratio is None else own.gain_ratio
        motion = self._motion(label, role, scale, ratio, twist, ticks)
        assert motion, "only a skill whose network is open has stages"
        return motion
