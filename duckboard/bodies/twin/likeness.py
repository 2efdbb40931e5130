"""Whether an author's model means by each angle what the robot does."""

import math

import numpy as np

from duckboard.bodies.body import Floats
from duckboard.bodies.twin.model import JOINTS
from duckboard.bodies.twin.physics import Twin

_SAME_AXIS_COSINE = math.cos(math.radians(30))
_SAME_PLACE_M = 0.02


def unlike_joints(twin: Twin) -> list[str]:
    """Those that turn or lie otherwise than the robot's, at the home pose. Resets the twin."""
    twin.reset()
    (axes, places), (true_axes, true_places) = _joints(twin), _joints(Twin())
    turned = (axes * true_axes).sum(axis=1) < _SAME_AXIS_COSINE
    moved = np.linalg.norm(places - true_places, axis=1) > _SAME_PLACE_M
    return [name for name, unlike in zip(JOINTS, turned | moved, strict=True) if unlike]


def _joints(twin: Twin) -> tuple[Floats, Floats]:
    """Their axes, and their places from the first one's: a trunk's origin may be anywhere."""
    ids = [twin.model.joint(name).id for name in JOINTS]
    places = twin.data.xanchor[ids]
    return twin.data.xaxis[ids], places - places[0]
