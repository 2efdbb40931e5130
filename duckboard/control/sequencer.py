"""Chooses each tick's motion: a skill, the ground pick, the seat, standing or walking."""

import math

from duckboard.control.commands import LEVEL_HEAD, STANDING_TWIST, STILL, SmoothedCommands
from duckboard.control.frame import Frame
from duckboard.control.motions import Motion, MotionTable
from duckboard.errors import Notice

_CHAIN_WINDOW_S = 0.15
# A walk goes on down to here, so that a twist near the threshold does not switch on every tick.
_WALKING_ON_TWIST = 0.6 * STANDING_TWIST


class Sequencer:
    """Counts ticks, not seconds: a network was trained for a number of steps."""

    def __init__(self, hz: int) -> None:
        self._chain_window = _CHAIN_WINDOW_S * hz
        self.sitting = False
        self.seat_ticks = 0
        """How long the sitstand network has held this seat, its descent included."""
        self.skill: str | None = None
        self.restarted = False
        """A skill began on this tick, so its network starts from zeroed state."""
        self._skill_tick = 0
        self._asked_again_at = -math.inf
        self._pick_tick: int | None = None
        self._rise_tick: int | None = None
        self._rises_when_settled = False
        self._in_gait = False
        self._standing_twist = STANDING_TWIST

    @property
    def busy(self) -> bool:
        return not (self.skill is None and self._pick_tick is None and self._rise_tick is None)

    def cancel(self) -> None:
        """End whatever is scripted. The seat stays."""
        self.skill = self._pick_tick = self._rise_tick = None
        self._rises_when_settled = self._in_gait = False
        self._standing_twist = STANDING_TWIST

    def sit(self, *, then_rise: bool = False) -> None:
        if then_rise or not self.sitting:
            self.seat_ticks = 0
        self.cancel()
        self.sitting, self._rises_when_settled = True, then_rise

    def stay_seated(self) -> None:
        self._rises_when_settled = False

    def is_settling(self, motions: MotionTable) -> bool:
        return self.sitting and self.seat_ticks < motions.settle_ticks

    def refusal(self, name: str, motions: MotionTable) -> Notice | None:
        """Why `name` cannot start now. Changes nothing, so the socket may ask too."""
        if unknown := motions.lacks(name):
            return unknown
        skill = motions.skills.get(name)
        if self._pick_tick is not None:
            return Notice("do.busy", "a ground pick is running")
        if (running := self.skill) is not None:
            repeats = skill and skill.chains and name == running
            return None if repeats else Notice("do.busy", f"{running} is still running")
        if self._rise_tick is not None or self._rises_when_settled:
            return Notice("do.busy", "the robot is still standing up")
        if self.is_settling(motions):
            return Notice("do.busy", "the robot is still sitting down")
        if name == "sit_toggle" or self.sitting == bool(skill and skill.seated):
            return None
        if self.sitting:
            return Notice("do.posture", f"the robot is seated: for {name}, stand it up first")
        return Notice("do.posture", f"{name} starts from the seat: sit the robot down first")

    def start(self, name: str, motions: MotionTable) -> None:
        if self.refusal(name, motions):
            return
        if name == "sit_toggle" and self.sitting:
            self.sitting, self._rise_tick = False, 0
        elif name == "sit_toggle":
            self.sit()
        elif name == "ground_pick":
            self._pick_tick = 0
        elif name == self.skill:
            self._asked_again_at = self._skill_tick
        else:
            self.skill, self._skill_tick, self._asked_again_at = name, 0, -math.inf
        self._in_gait = False

    def advance(self, motions: MotionTable, commands: SmoothedCommands, frame: Frame) -> Motion:
        """Choose the motion, and put what its network sees into `frame`."""
        if not self._in_gait:
            if scripted := self._scripted(motions, commands, frame):
                return scripted
            self._in_gait = True
            commands.start_from_rest()
        twist = STILL if commands.pinned else commands.twist
        frame.observe(twist, commands.head, commands.pose)
        if motions.stand and math.hypot(*twist) <= self._standing_twist:
            self._standing_twist = STANDING_TWIST
            return motions.stand
        self._standing_twist = _WALKING_ON_TWIST
        assert motions.walk, "the controller drives only with a walk"
        return motions.walk

    def _scripted(
        self, motions: MotionTable, commands: SmoothedCommands, frame: Frame
    ) -> Motion | None:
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
        if motion := self._seat(motions):
            frame.observe(motion.twist, commands.head, commands.pose)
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
        if self._rises_when_settled and not self.is_settling(motions):
            self.sitting, self._rise_tick, self._rises_when_settled = False, 0, False
        if self.sitting and motions.sit:
            self.seat_ticks += 1
            return motions.sit
        if self._rise_tick is not None and motions.rise and self._rise_tick < motions.rise.ticks:
            self._rise_tick += 1
            return motions.rise
        self.sitting, self._rise_tick, self._rises_when_settled = False, None, False
        return None
