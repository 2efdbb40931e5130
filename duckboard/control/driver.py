"""One step of the policy: observe, infer, scale. It also decides when LSTM state is zeroed."""

from duckboard.control.battery import Battery
from duckboard.control.commands import SmoothedCommands
from duckboard.control.frame import Frame
from duckboard.control.motions import Motion, MotionTable
from duckboard.control.sequencer import Sequencer
from duckboard.control.targets import Targets
from duckboard.model.errors import PolicyFault

PAUSE_S = 0.2


class Driver:
    def __init__(self, frame: Frame, targets: Targets, battery: Battery, hz: int) -> None:
        self._frame, self._targets, self._battery = frame, targets, battery
        self.sequencer = Sequencer(hz)
        self.motion: Motion | None = None
        """What was last tried; None once the policy has stopped."""
        self.zeroed = False
        """The last step began from zeroed state."""
        self.failures = 0
        self.failure: str | None = None
        self.failed_at = -float("inf")
        self._stepped_at = -float("inf")

    def stop(self) -> None:
        """The next step starts afresh: no script, previous action, filter or state."""
        self.sequencer.cancel()
        self.motion = None
        self._frame.action.fill(0)
        self._targets.filter.restart()

    def step(
        self, motions: MotionTable, commands: SmoothedCommands, mouth_rad: float, now: float
    ) -> Motion | None:
        """Set the targets and return the motion; or, if the step fails, leave them be."""
        frame, previous = self._frame, self.motion
        self.motion = motion = self.sequencer.advance(motions, commands, frame)
        network = motion.network
        self.zeroed = (
            previous is None
            or previous.network is not network
            or previous.role != motion.role
            or self.sequencer.restarted
            or now - self._stepped_at >= PAUSE_S
        )
        if self.zeroed:
            network.reset()
        network.observation[...] = frame.observation
        try:
            frame.action[...] = network.run()
        except PolicyFault as fault:
            self.failure, self.failed_at = f"the {motion.label} network failed: {fault}", now
            self.failures += 1
            self._stepped_at = -float("inf")
            # The action that is fed back may be the cause, and would then fail every step.
            frame.action.fill(0)
            return None
        self._stepped_at = now
        scale = motion.scale
        if motions.policy.voltage_adapt and (supply := self._battery.supply_volts):
            scale *= motions.policy.nominal_voltage / supply
        self._targets.set(self._targets.filter.follow(frame.action, scale, mouth_rad))
        return motion
