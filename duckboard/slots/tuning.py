"""Tuning that belongs to one policy in one slot, and goes when that policy goes."""

from dataclasses import dataclass

from duckboard.quantities import Factor, Fraction, Gain


@dataclass(frozen=True)
class SlotTuning:
    """A value of None leaves the choice to the config."""

    action_scale: Factor | None = None
    gain: Gain | None = None
    legs_lowpass: Fraction | None = None
    head_lowpass: Fraction | None = None

    @property
    def given(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if value is not None}


UNTUNED = SlotTuning()
