"""One step of the policy: observe, infer, scale. It also decides when LSTM state is zeroed."""

import math

import numpy as np
from msgspec import Struct

from duckboard import robot
from duckboard.control.commands import SmoothedCommands
from duckboard.control.frame import Frame
from duckboard.control.motions import Motion, MotionTable
from duckboard.control.sequencer import Sequencer
from duckboard.control.targets import Targets
from duckboard.control.vitals import Battery
from duckboard.model.errors import PolicyFault

PAUSE_S = 0.2
_MOST_USAGES = 512  # more than all slots and skills, so only old networks are forgotten


class Usage(Struct):
    """What one network has done in one role, since the agent started."""

    ticks: int = 0
    falls: int = 0


class Driver:
    def __init__(self, frame: Frame, targets: Targets, battery: Battery, hz: int) -> None:
        self._frame, self._targets, self._battery = frame, targets, battery
        self.sequencer = Sequencer(hz)
        self.motion: Motion | None = None
        """What was last tried; None once the policy has stopped."""
        self.usages: dict[tuple[str, str], Usage] = {}
        """By role and digest. Another thread must copy it before going through it."""
        self.usage = Usage()
        """Of the network that drove last."""
        self.zeroed = False
        """The last step began from zeroed state."""
        self.failures = 0
        self.failure: str | None = None
        self.failed_at = -math.inf
        self.failing_since = math.inf
        self._stepped_at = -math.inf

    def stop(self) -> None:
        """The next step starts afresh: no script, previous action, filter or state."""
        self.sequencer.cancel()
        self.motion, self.failing_since = None, math.inf
        self._frame.action.fill(0)
        self._targets.filter.restart()

    def continue_from_targets(self, motion: Motion) -> None:
        """Let `motion` start as if it had asked for the pose that is held."""
        held = self._targets.values
        offsets = np.subtract(held, robot.HOME_POSE)[list(robot.POLICY_JOINTS)]
        self._frame.action[...] = offsets / (motion.scale or 1)
        self._targets.filter.continue_from(held)

    def step(
        self, motions: MotionTable, commands: SmoothedCommands, mouth_rad: float, now: float
    ) -> Motion | None:
        """Set the targets and return the motion; or, if the step fails, leave them be."""
        frame = self._frame
        motion = self.sequencer.advance(motions, commands, frame)
        network = motion.network
        self.zeroed = self.sequencer.restarted or now - self._stepped_at >= PAUSE_S
        if motion is not self.motion:
            self._switch_to(motion)
        if self.zeroed:
            network.reset()
        network.observation[...] = frame.observation
        try:
            frame.action[...] = network.run()
        except PolicyFault as fault:
            self.failure, self.failed_at = f"the {motion.label} network failed: {fault}", now
            self.failures += 1
            self.failing_since = min(self.failing_since, now)
            self._stepped_at = -math.inf
            # The action that is fed back may be the cause, and would then fail every step.
            frame.action.fill(0)
            return None
        self._stepped_at, self.failing_since = now, math.inf
        self.usage.ticks += 1
        scale = motion.scale
        if motions.policy.voltage_adapt and (supply := self._battery.supply_volts):
            scale *= motions.policy.nominal_voltage / supply
        self._targets.set(self._targets.filter.follow(scale, mouth_rad))
        return motion

    def _switch_to(self, motion: Motion) -> None:
        previous, self.motion = self.motion, motion
        self._targets.filter.tune(*motion.lowpass)
        if previous and previous.network is motion.network and previous.role == motion.role:
            return
        self.zeroed = True
        key = motion.role, motion.network.digest
        self.usage = self.usages.setdefault(key, Usage())
        if len(self.usages) > _MOST_USAGES:
            del self.usages[next(old for old in self.usages if old != key)]
