"""The limit on PWM that keeps a charged battery from driving the motors past their 6 V."""

from duckboard.bodies.bus.xl330 import FULL_PWM

RATED_VOLTS = 6.0
_SMOOTHING = 0.1
_SAMPLES_BETWEEN_WRITES = 10


class PwmLimit:
    def __init__(self) -> None:
        self._volts = 0.0
        self._samples = 0

    def measure(self, volts: float) -> int | None:
        """Takes one sample a second, and gives the Goal PWM when it is time to write one."""
        self._volts += (volts - self._volts) * (_SMOOTHING if self._samples else 1)
        due = self._samples % _SAMPLES_BETWEEN_WRITES == 0
        self._samples += 1
        return round(FULL_PWM * min(1, RATED_VOLTS / self._volts)) if due else None
