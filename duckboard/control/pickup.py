"""Tells when the robot has been picked up or put down, with the robot's own detector."""

import numpy as np

from duckboard import robot
from duckboard.config.settings import PickupSettings
from duckboard.control import poses
from duckboard.control.frame import Frame
from duckboard.model.errors import PolicyFault
from duckboard.policy.detector import Detector

_LIFTED_TICKS = 5
_PUT_DOWN_TICKS = 4
_JOINTS = np.array(robot.POLICY_JOINTS)


class PickupWatch:
    def __init__(self, detector: Detector, settings: PickupSettings) -> None:
        self._detector, self._settings = detector, settings
        self._rows = self._votes = 0
        self.failure: str | None = None

    def forget(self) -> None:
        self._rows = self._votes = 0

    def is_lifted(self, frame: Frame) -> bool:
        """Asked once a tick while the gait drives."""
        held = self._score(frame, paused=False)
        return self._agree(
            held is not None and held > self._settings.pause_threshold, _LIFTED_TICKS
        )

    def is_put_down(self, frame: Frame, settled: bool) -> bool:
        """Asked once a tick during the pause. A detector that fails must not hold the robot."""
        held = self._score(frame, paused=True)
        if held is None:
            return True
        return self._agree(settled and held < self._settings.resume_threshold, _PUT_DOWN_TICKS)

    def _agree(self, vote: bool, needed: int) -> bool:
        self._votes = self._votes + 1 if vote else 0
        if self._votes < needed:
            return False
        self._votes = 0
        return True

    def _score(self, frame: Frame, paused: bool) -> float | None:
        """None until the window is full, since the detector never saw a padded one."""
        window, sample = self._detector.window, frame.sample
        window[:-1] = window[1:]
        np.concatenate(
            (
                sample.gyro,
                sample.gravity,
                (sample.positions - poses.HOME)[_JOINTS],
                sample.velocities[_JOINTS],
                (frame.targets - poses.HOME)[_JOINTS],
                sample.currents_ma[_JOINTS] / 1000,
                (paused,),
            ),
            out=window[-1],
        )
        self._rows += 1
        if self._rows < len(window):
            return None
        try:
            return self._detector.run()
        except PolicyFault as fault:
            self.failure = str(fault)
            self.forget()
            return None
