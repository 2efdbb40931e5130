"""How one robot differs from the model."""

from dataclasses import dataclass
from random import Random

from duckboard.robot import links


@dataclass(frozen=True)
class Variation:
    """The first six are factors of the model's own figures, so they suit an author's model too."""

    mass: float = 1.0
    floor_friction: float = 1.0
    stiffness: float = 1.0
    torque_limit: float = 1.0
    damping: float = 1.0
    dry_friction: float = 1.0
    delay_s: float = 0.010
    """From a target's being written to its acting."""
    volts: float = links.NOMINAL_VOLTS
    """A servo's stiffness and its torque limit are in proportion to this."""
    imu_roll: float = 0.0
    imu_pitch: float = 0.0

    @classmethod
    def draw(cls, random: Random) -> "Variation":
        return cls(**{name: random.uniform(*span) for name, span in SPANS.items()})


NOMINAL = Variation()
SPANS = {
    # The other fits of the servo that the training model lists.
    "stiffness": (0.39 / links.STIFFNESS, 1.0),
    "torque_limit": (0.67 / links.TORQUE_LIMIT, 1.0),
    "damping": (0.041 / links.DAMPING, 1.0),
    "dry_friction": (1.0, 0.032 / links.DRY_FRICTION),
    # Estimates.
    "mass": (0.95, 1.1),
    "floor_friction": (0.6, 1.2),
    "delay_s": (0.005, 0.020),
    "volts": (6.8, 8.2),
    "imu_roll": (-0.026, 0.026),
    "imu_pitch": (-0.026, 0.026),
}
