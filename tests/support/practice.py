"""The practice gait, right and wrong, for tests that walk the twin."""

import numpy as np

from duckboard.bodies.twin.body import TwinBody
from duckboard.policy.practice import write_practice
from duckboard.robot import OBSERVATION_BLOCKS, OBSERVATION_WIDTH
from tests.support.rig import Rig

WALK_ALONE = '[policy]\nstand = "none"\n'


def _scaled(block, factor):
    factors = np.ones(OBSERVATION_WIDTH)
    factors[OBSERVATION_BLOCKS[block]] = factor
    return factors


MISTAKES = {
    "gyro_in_degrees": _scaled("gyro", 57.3),  # falls
    "gravity_reversed": _scaled("gravity", -1),  # falls
    "twist_reversed": _scaled("twist command", -1),
    "ignores_commands": _scaled("twist command", 0),
}


def write_wrong_export(path, mistake="gyro_in_degrees"):
    return write_practice(path, observation_factors=MISTAKES[mistake])


def twin_rig(folder, walk=None, body=None):
    """An agent whose walk is the practice gait, on the twin: see `rig.body.twin`."""
    walk = walk or write_practice(folder / "practice.onnx")
    return Rig(folder, f"{WALK_ALONE}walk = '{walk}'\n", body=body or TwinBody())
