"""Where the feet of many bodies are."""

import numpy as np

from duckboard.bodies.body import Floats
from duckboard.policy.practice import LEGS
from duckboard.robot.kinematics import chain_of
from duckboard.robot.links import FEET, FRAMES, LINKS


def rotations(quats: Floats) -> Floats:
    """A matrix for each quaternion."""
    w, x, y, z = quats.T
    halves = [
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    ]
    matrices: Floats = 2 * np.moveaxis(np.array(halves), -1, 0)
    return matrices


# For each link from the hip down, and then the sole: the left one's and the right one's.
_PAIRS = [
    *zip(*([LINKS[name] for name in chain_of(FRAMES[foot].link)] for foot in FEET), strict=True),
    [FRAMES[foot] for foot in FEET],
]
_OFFSETS = np.array([[each.position for each in pair] for pair in _PAIRS])[..., None]
_TURNS = np.array([rotations(np.array([each.quat for each in pair])) for pair in _PAIRS])


def feet(angles: Floats) -> tuple[Floats, Floats]:
    """For each body and foot, its position and its axes in the trunk's frame."""
    legs = angles[:, LEGS].reshape(len(angles), 2, -1, 1)
    cosines, sines = np.cos(legs), np.sin(legs)
    positions, axes = _OFFSETS[0], np.tile(_TURNS[0], (len(angles), 1, 1, 1))
    for joint in range(legs.shape[2]):
        cos, sin, x, y = cosines[:, :, joint], sines[:, :, joint], axes[..., 0], axes[..., 1]
        axes[..., 0], axes[..., 1] = cos * x + sin * y, cos * y - sin * x
        positions = positions + axes @ _OFFSETS[joint + 1]
        axes = axes @ _TURNS[joint + 1]
    return positions[..., 0], axes
