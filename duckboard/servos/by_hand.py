"""The technician moves each limp joint, which shows which servo is in it."""

from collections.abc import Mapping

import numpy as np

from duckboard import robot
from duckboard.servos.bench import PERIOD_S, SETTLED_RAD, Bench
from duckboard.servos.findings import ServoFinding, finding

MOVED_RAD = 0.15
SKIP = "s"
# Some press Enter as they begin to move it.
_GRACE_S = 1.0
_LONGEST_RING = 5

Movements = Mapping[int, Mapping[int, float]]
"""For each joint that was asked for, the servos that moved, and how far."""


def ask_for_each_joint(bench: Bench, servo_ids: list[int]) -> Movements:
    bench.technician.tell(
        "Turn each joint that is named, and only that, by 20 degrees or more. Go by its name, not "
        f"by the light; left is the robot's left. Force nothing. `{SKIP}` skips one."
    )
    movements = {asked: _ask_for(bench, asked, servo_ids) for asked in servo_ids}
    return {asked: moved for asked, moved in movements.items() if moved is not None}


def _ask_for(bench: Bench, asked: int, servo_ids: list[int]) -> dict[int, float] | None:
    bench.when_still(lambda: bench.angles(servo_ids), SETTLED_RAD)
    low = bench.angles(servo_ids)
    high = low.copy()

    def look() -> None:
        angles = bench.angles(servo_ids)
        np.minimum(low, angles, out=low)
        np.maximum(high, angles, out=high)

    bench.light([asked], True)
    answer = bench.ask(f"Move {robot.joint_name(asked)} by hand, then press Enter.", look)
    for _ in range(0 if answer == SKIP else round(_GRACE_S / PERIOD_S)):
        look()
        if (high - low)[servo_ids.index(asked)] >= MOVED_RAD:
            break
        bench.pause()
    bench.light([asked], False)
    travels = zip(servo_ids, (high - low).tolist(), strict=True)
    return None if answer == SKIP else {i: travel for i, travel in travels if travel >= MOVED_RAD}


def wrong_ids(movements: Movements) -> dict[int, int]:
    """For each joint with another's id in it, that id.

    Limp neighbours swing along, and a jammed joint moves only those. So an id counts as misplaced
    only in a ring: each joint of it moved the next one's id, and the last moved the first's.
    """
    found: dict[int, int] = {}

    def ring(path: list[int], length: int) -> list[int] | None:
        moved = movements.get(path[-1], {})
        if len(path) == length:
            return path if path[0] in moved else None
        ahead = (i for i in sorted(moved, key=lambda i: -moved[i]) if i not in (*path, *found))
        return next(filter(None, (ring([*path, each], length) for each in ahead)), None)

    unseen = [asked for asked, moved in movements.items() if asked not in moved]
    for length in range(2, _LONGEST_RING + 1):
        for asked in sorted(unseen, key=lambda i: len(movements[i])):
            if asked not in found and (ids := ring([asked], length)):
                found |= dict(zip(ids, [*ids[1:], ids[0]], strict=True))
    return found


def swap_finding(own: int, ids: Mapping[int, int]) -> ServoFinding:
    other = ids[own]
    message = f"{robot.joint_name(own)} has the id of {robot.joint_name(other)}"
    repair = f"run `duckboard servo swap {min(own, other)} {max(own, other)}`"
    if ids[other] != own:
        repair += ", and test again: more than two ids are mixed up"
    evidence = f"when it was moved, {robot.device_name(other)} saw it"
    return finding("swapped", own, message, evidence, repair)
