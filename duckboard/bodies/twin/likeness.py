"""Whether an author's model means by each angle what the robot does."""

import math

import numpy as np

from duckboard.bodies.body import Floats
from duckboard.bodies.twin.figures import JOINTS
from duckboard.bodies.twin.flock import HOME
from duckboard.bodies.twin.model import Model

_SAME_AXIS_COSINE = math.cos(math.radians(30))
_SAME_PLACE_M = 0.02


def unlike_joints(model: Model) -> list[str]:
    """Those that turn or lie otherwise than the robot's, at the home pose."""
    (axes, places), (true_axes, true_places) = _joints(model), _joints(Model())
    turned = (axes * true_axes).sum(axis=1) < _SAME_AXIS_COSINE
    moved = np.linalg.norm(places - true_places, axis=1) > _SAME_PLACE_M
    return [name for name, unlike in zip(JOINTS, turned | moved, strict=True) if unlike]


def _joints(model: Model) -> tuple[Floats, Floats]:
    """Their axes, and their places from the first one's: a trunk's origin may be anywhere."""
    data = model.posed(HOME)
    places = data.xanchor[model.gear_joints]
    return data.xaxis[model.gear_joints], places - places[0]
