"""Tuning: a policy's own, which comes and goes with it, and the config's, which holds for all."""

from msgspec import Struct, structs

from duckboard.config.settings import SLOTS, PolicySettings
from duckboard.quantities import Factor, Fraction, Gain

_NOT_TUNING = ("enabled", "mode", "allow_community", "skill", *SLOTS)


class SlotTuning(Struct, frozen=True):
    """A value of None leaves the choice to the config."""

    action_scale: Factor | None = None
    gain: Gain | None = None
    legs_lowpass: Fraction | None = None
    head_lowpass: Fraction | None = None

    @property
    def given(self) -> dict[str, float]:
        return {name: value for name, value in structs.asdict(self).items() if value is not None}


UNTUNED = SlotTuning()


def config_tuning(policy: PolicySettings) -> PolicySettings:
    """Only the keys of `[policy]` that say how a policy drives. The others have their defaults."""
    return retuned(PolicySettings(), policy)


def changed_tuning(policy: PolicySettings) -> dict[str, object]:
    """Those of these keys that differ from their defaults."""
    given, usual = structs.asdict(config_tuning(policy)), PolicySettings()
    return {key: value for key, value in given.items() if value != getattr(usual, key)}


def retuned(policy: PolicySettings, tuning: PolicySettings) -> PolicySettings:
    """`policy`, with the scales, gains, filters and timings of `tuning`."""
    return structs.replace(tuning, **{key: getattr(policy, key) for key in _NOT_TUNING})
