"""The agent's own controller, as a trial drives it. No other file here touches it."""

from collections.abc import Mapping

from msgspec.structs import replace

from duckboard.control.controller import Controller
from duckboard.control.motions import MotionTable
from duckboard.control.phases import DRIVING
from duckboard.errors import Notice
from duckboard.policy.network import Network
from duckboard.quantities import Twist
from duckboard.slots.tuning import UNTUNED, SlotTuning
from duckboard.slots.validation import Outcome, Validation
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import FELL


def motion_table(lineup: Lineup, networks: Mapping[str, Network]) -> MotionTable:
    outcomes = {
        role: Outcome(outcome.choice, networks.get(role))
        for role, outcome in lineup.slots.outcomes.items()
    }
    tunings = dict(lineup.tunings)
    if "walk" not in networks:
        # The controller drives only with a walk, so the policy on trial stands in for one.
        outcomes["walk"] = replace(outcomes["walk"], opened=networks[lineup.role])
        tunings["walk"] = tunings.get(lineup.role, UNTUNED)
    slots = Validation(lineup.slots.plan, outcomes)
    return MotionTable(slots, lineup.settings.control.hz, tunings)


def tuning_in_force(lineup: Lineup, networks: Mapping[str, Network]) -> SlotTuning:
    """What the controller runs the policy on trial with."""
    table = motion_table(lineup, networks)
    skills = (skill.run for skill in table.skills.values())
    motions = (table.walk, table.stand, table.sit, table.ground_pick, *skills)
    motion = next(motion for motion in motions if motion and motion.role == lineup.role)
    return SlotTuning(motion.scale, motion.gain, *motion.lowpass)


class Pilot:
    """Drives from the home pose, with no ramp. Fill in `sample` before each step."""

    def __init__(
        self, lineup: Lineup, motions: MotionTable, volts: float, standing: bool = True
    ) -> None:
        self._controller = controller = Controller(lineup.settings)
        controller.offered = motions
        controller.battery.measure(volts)
        controller.start_driving(standing)
        self.sample, self.targets = controller.frame.sample, controller.targets.values
        self.sample.imu_ready = True
        self.gain = controller.gain
        self._period, self._ticks = 1 / lineup.settings.control.hz, 0

    def allowed(self, twist: Twist) -> Twist:
        """Within the limits of the robot's config."""
        commands = self._controller.commands
        commands.set_twist(twist, self._ticks * self._period)
        vx, vy, vyaw = commands.move[1]
        return vx, vy, vyaw

    @property
    def has_stood(self) -> bool:
        """Upright for long enough that the agent would count it as up again."""
        return self._controller.falls.armed

    def start(self, move: str) -> None:
        self._controller.commands.skills.append(move)

    def step(self, twist: Twist) -> bool:
        """Set `targets` and `gain`. Returns whether the policy is still in control."""
        controller, now = self._controller, self._ticks * self._period
        self._ticks += 1
        controller.commands.set_twist(twist, now)
        controller.step(now, True)
        self.gain = controller.gain
        return controller.stepped is not None and controller.phase is DRIVING

    def trouble(self) -> Notice:
        """Why the policy lost control."""
        controller = self._controller
        if trouble := controller.trouble:
            return Notice(f"trial.{trouble.code}", trouble.text)
        if failure := controller.driver.failure:
            return Notice("trial.step_failed", failure)
        return Notice(FELL, "it fell")
