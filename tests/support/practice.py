"""The practice gait, right and wrong, for tests that walk the twin."""

import numpy as np

from duckboard.bodies.twin.body import TwinBody
from duckboard.policy.practice import write_practice
from duckboard.robot import OBSERVATION_BLOCKS, OBSERVATION_WIDTH
from tests.support.rig import Rig

WALK_ALONE = '[policy]\nstand = "none"\n'


def write_wrong_export(path):
    """It takes the gyro to be in degrees, and so cannot stand."""
    factors = np.ones(OBSERVATION_WIDTH)
    factors[OBSERVATION_BLOCKS["gyro"]] = 57.3
    return write_practice(path, observation_factors=factors)


def twin_rig(folder, walk=None, body=None):
    """An agent whose walk is the practice gait, on the twin: see `rig.body.twin`."""
    walk = walk or write_practice(folder / "practice.onnx")
    return Rig(folder, f"{WALK_ALONE}walk = '{walk}'\n", body=body or TwinBody())
