"""What a twin does with a recording's targets, to be shown beside the robot."""

import numpy as np

from duckboard import robot
from duckboard.bodies.body import Floats
from duckboard.bodies.twin.figures import Figures
from duckboard.fit.replay import ANGLES, Candidate, Replayer
from duckboard.fit.stretch import stretches
from duckboard.recording.file import Recording


def ghost(recording: Recording, figures: Figures) -> Floats:
    """What its encoders read, for each tick and each of 15 joints. NaN where it did not walk."""
    positions = recording.ticks["positions"]
    angles = np.full(positions.shape, np.nan)
    replayer = Replayer()
    for stretch in stretches(recording):
        # A simulator in lockstep ignores the clock, and only the replay tells which this was.
        replays = (
            replayer.errors([Candidate(figures)], [timed])
            for timed in (stretch.evenly_timed(), stretch)
        )
        errors = min((replay[0, :, ANGLES] for replay in replays), key=lambda e: np.abs(e).sum())
        rows = slice(stretch.first_row + stretch.settling, stretch.first_row + len(stretch))
        angles[rows] = positions[rows]
        angles[rows, robot.POLICY_JOINTS] += errors
    return angles
