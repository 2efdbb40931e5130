"""The guest loses its power during an update. DUCKBOARD_POWER_CUTS says how many times."""

import os
import random

import pytest

from tests.support.guest import Guest
from tests.support.updates import (
    NEW,
    OLD,
    assert_whole,
    owners_files,
    phase_of,
    settled_release,
    wait_out,
)

pytestmark = pytest.mark.release

CUTS = int(os.environ.get("DUCKBOARD_POWER_CUTS", "20"))
SEED = int(os.environ.get("DUCKBOARD_POWER_SEED", "1"))
# Cuts go to the phases in turn, the riskiest first. The watch ends with the verdict, a moment
# before that is announced.
MAY_COME_UP = {
    "restarting": {OLD},
    "unpacking": {OLD},
    "watching": {OLD, NEW},
    "kept": {NEW},
    "validating": {OLD},
    "verifying": {OLD},
}


def seeded_cuts():
    """A phase with n cuts gets one in each nth of its length."""
    draw, phases = random.Random(SEED), list(MAY_COME_UP)
    for turn, phase in enumerate(phases):
        count = len(range(turn, CUTS, len(phases)))
        for part in range(count):
            share = (part + draw.random()) / count
            yield pytest.param(phase, share, id=f"{phase}-{share:.2f}")


@pytest.mark.parametrize(("phase", "share"), list(seeded_cuts()))
def test_after_a_power_cut_a_whole_release_comes_up_healthy(
    good_update, record_property, tmp_path, phase, share
):
    length_s = good_update.seconds[phase]
    # On a machine that is less busy than it was, the phase ends sooner: then aim earlier.
    for attempt in range(8):
        delay_s = share * length_s * 0.75**attempt
        with Guest(good_update.frozen[phase], tmp_path / str(attempt)) as robot:
            wait_out(robot, phase, delay_s)
            robot.power_off()
            if phase_of(robot) != phase:
                continue

            robot.power_on()

            version = settled_release(robot)
            assert version in MAY_COME_UP[phase]
            assert_whole(robot, version)
            assert owners_files(robot) == good_update.owners_files
            assert robot.run("systemctl is-system-running").stdout == "running\n"
            undone = "cut off before its verdict" in robot.log("journal")
            record_property(
                f"{CUTS} power cuts during an update, seed {SEED}",
                f"{phase}, {delay_s:.1f} of {length_s:.1f} s in: "
                f"the {'new' if version == NEW else 'old'} release came up"
                + (", rolled back at boot" if undone else ""),
            )
            return
    pytest.fail(f"no cut fell while {phase}")
