"""Chooses each tick's motion: a skill, the ground pick, the seat, standing or walking."""

import math

from duckboard.control.commands import LEVEL_HEAD, STANDING_TWIST, STILL, SmoothedCommands
from duckboard.control.frame import Frame
from duckboard.control.motions import Motion, MotionTable

_CHAIN_WINDOW_S = 0.15


class Sequencer:
    """Counts ticks, not seconds: a network was trained for a number of steps."""

    def __init__(self, hz: int) -> None:
        self._chain_window = _CHAIN_WINDOW_S * hz
        self.sitting = False
        self.skill: str | None = None
        self.restarted = False
        """A skill began on this tick, so its network starts from zeroed state."""
        self._skill_tick = 0
        self._asked_again_at = -math.inf
        self._pick_tick: int | None = None
        self._rise_tick: int | None = None

    @property
    def busy(self) -> bool:
        return not (self.skill is None and self._pick_tick is None and self._rise_tick is None)

    def cancel(self) -> None:
        """End whatever is scripted. The seat stays."""
        self.skill = self._pick_tick = self._rise_tick = None

    def refusal(self, name: str, motions: MotionTable) -> str | None:
        """Why `name` cannot start now. Changes nothing, so the socket may ask too."""
        if name == "sit_toggle":
            if not motions.sit:
                return "no sitstand policy is loaded"
            return None if self._rise_tick is None else "the robot is still standing up"
        if name == "ground_pick" and not motions.ground_pick:
            return "no ground_pick policy is loaded"
        skill = motions.skills.get(name)
        if name != "ground_pick" and not skill:
            known = [*motions.skills]
            known += ["ground_pick"] * bool(motions.ground_pick) + ["sit_toggle"] * bool(
                motions.sit
            )
            return f"no skill named {name!r}; this robot has: {', '.join(known) or 'none'}"
        if self._pick_tick is not None:
            return "a ground pick is running"
        if (running := self.skill) is not None and not (skill and skill.chains):
            return f"{running} is still running"
        return None

    def start(self, name: str, motions: MotionTable) -> None:
        if self.refusal(name, motions):
            return
        if name == "sit_toggle":
            self._rise_tick = 0 if self.sitting else None
            self.sitting = not self.sitting
        elif name == "ground_pick":
            self._pick_tick = 0
        elif name == self.skill:
            self._asked_again_at = self._skill_tick
        else:
            self.skill, self._skill_tick, self._asked_again_at = name, 0, -math.inf

    def advance(self, motions: MotionTable, commands: SmoothedCommands, frame: Frame) -> Motion:
        """Choose the motion, and put what its network sees into `frame`."""
        self.restarted = False
        if self.skill is not None and (motion := self._skill_stage(motions)):
            frame.observe(motion.twist, LEVEL_HEAD, STILL)
            return motion
        if self._pick_tick is not None:
            if (motion := motions.ground_pick) and self._pick_tick < motion.ticks:
                angle = math.tau * self._pick_tick / motions.pick_period_ticks
                self._pick_tick += 1
                frame.observe((math.cos(angle), math.sin(angle), 0.0), LEVEL_HEAD, STILL)
                return motion
            self._pick_tick = None
        if (self.sitting or self._rise_tick is not None) and (motion := self._seat(motions)):
            twist = motion.twist
        else:
            twist = STILL if commands.posing else commands.twist
            standing = motions.stand and math.hypot(*twist) <= STANDING_TWIST
            motion = motions.stand if standing else motions.walk
            assert motion, "the controller drives only with a walk"
        frame.observe(twist, commands.head, commands.pose)
        return motion

    def _skill_stage(self, motions: MotionTable) -> Motion | None:
        if skill := motions.skills.get(self.skill or ""):
            length = skill.run.ticks
            asked_again = length - self._asked_again_at <= self._chain_window
            # As in robotd, a skill that unwinds never chains.
            if self._skill_tick == length and asked_again and not skill.unwind.ticks:
                self._skill_tick, self._asked_again_at = 0, -math.inf
            if self._skill_tick < length + skill.unwind.ticks:
                self.restarted = self._skill_tick == 0
                self._skill_tick += 1
                return skill.run if self._skill_tick <= length else skill.unwind
        self.skill = None
        return None

    def _seat(self, motions: MotionTable) -> Motion | None:
        if self.sitting and motions.sit:
            return motions.sit
        if self._rise_tick is not None and motions.rise and self._rise_tick < motions.rise.ticks:
            self._rise_tick += 1
            return motions.rise
        self.sitting, self._rise_tick = False, None
        return None
