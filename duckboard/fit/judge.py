"""From what a fit believes to findings. A false one costs a good servo, so a doubt is none."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from duckboard import robot
from duckboard.bodies.twin.figures import JOINTS, TRAINED_DELAYS_MS, TRAINED_TILT_DEG
from duckboard.fit.belief import Belief, likeliest
from duckboard.fit.result import Doubt
from duckboard.fit.unknowns import CAUSES, DELAY, Unknown, direction, in_units, place
from duckboard.servos.findings import ServoFinding, finding
from duckboard.servos.wear import Wear, mirror_of, worn

WALK_MORE = "walk it for 30 s on a level floor, forward, back, sideways and turning both ways"
BENCH_IT = "run `duckboard selftest` and `duckboard calibrate`, which try each joint alone"


class _Limit(NamedTuple):
    kind: Wear
    name: str
    least_excess: float
    """Over its mirror and over the other joints, in the vector's units. Negative for less."""
    layout: str


_LIMITS = {
    "strength": _Limit("weak", "strength", math.log(0.76), "{:.2f} ± {:.2f} of full torque"),
    "friction_nm": _Limit("friction", "friction", 0.026, "{:.3f} ± {:.3f} N m of added friction"),
    "offset_rad": _Limit("offset", "offset", 0.065, "{:+.3f} ± {:.3f} rad from its true angle"),
    "backlash_deg": _Limit("backlash", "backlash", 2.2, "{:.1f} ± {:.1f} degrees of play each way"),
}
_HEAD_SLACK = 1.5  # a joint of the head has no mirror to be judged against
_SPREADS = 1.5
# Logarithms of odds: against the best account that faults no part, and one that faults another.
_OVER_SOUND, _OVER_OTHER = 8.0, 1.5
_WORTH_A_DOUBT = 2.0
_DELAY_MARGIN_MS, _TILT_MARGIN_DEG = 7.0, 0.9
_HARDLY_MOVED_RAD = 0.012


class _Suspect(NamedTuple):
    cause: int
    joint: str
    finding: ServoFinding


def judge(belief: Belief) -> tuple[list[ServoFinding], list[Doubt]]:
    weighed, doubts = [], []
    if belief.supports().max() > _WORTH_A_DOUBT:
        belief = belief.bolder()
    for suspect in _suspects(belief):
        support = belief.score - belief.without(suspect.cause).score
        rival = likeliest(belief.evidence, barred=_stand_ins(CAUSES[suspect.cause]))
        others = [each for each in _suspects(rival) if each.cause not in belief.causes]
        margin, other = belief.score - rival.score, None
        if others and margin < _OVER_OTHER:
            other = others[0].finding.message
        elif support < _OVER_SOUND or (not others and margin < _OVER_SOUND):
            other = "the twin is only a little unlike this robot"
        elif not mirror_of(suspect.joint) and suspect.finding.id == "offset":
            other = "the head's weight is off its centre"
        if other:
            message = f"either {suspect.finding.message}, or {other}: they look alike in this walk"
            advice = f"{WALK_MORE}; or {BENCH_IT}"
            doubts.append(Doubt("look_alike", suspect.joint, message, advice))
        # Two faults of one servo are still that servo's.
        if not other or (support >= _OVER_SOUND and {o.joint for o in others} == {suspect.joint}):
            weighed.append((support, suspect.finding))
    findings = [found for _, found in sorted(weighed, key=lambda each: -each[0])]
    return [*_late(belief), *findings, *_tilted(belief, doubts)], doubts


def unseen(belief: Belief, swings_rad: Mapping[str, float]) -> Iterator[Doubt]:
    """The joints in which a fault would not have shown."""
    for joint, swing in swings_rad.items():
        blind = [
            limit.name
            for figure, limit in _LIMITS.items()
            if belief.uncertainty(place(figure, joint)) > abs(limit.least_excess)
        ]
        if swing < _HARDLY_MOVED_RAD:
            message = f"{joint} hardly moved, so its wear does not show"
        elif blind and mirror_of(joint):
            message = f"{joint} did too little to show its {' or '.join(blind)}"
        else:
            continue
        advice = WALK_MORE if mirror_of(joint) else "move the head while it walks"
        yield Doubt("hardly_moved", joint, message, f"{advice}; or {BENCH_IT}")


def _stand_ins(cause: Unknown) -> tuple[int, ...]:
    """It, and the causes that it shares with other joints, which could give it the same figure."""
    alike = (other.figure == cause.figure and cause.joints[0] in other.joints for other in CAUSES)
    return tuple(np.flatnonzero(list(alike)).tolist())


def _suspects(belief: Belief) -> Iterator[_Suspect]:
    for cause in belief.causes:
        figure, joints = CAUSES[cause]
        if figure in _LIMITS and len(joints) == 1 and _stands_out(belief, figure, joints[0]):
            servo_id = robot.SERVO_IDS[robot.JOINT_NAMES.index(joints[0])]
            evidence = _evidence(belief, CAUSES[cause])
            yield _Suspect(cause, joints[0], worn(_LIMITS[figure].kind, servo_id, evidence))


def _stands_out(belief: Belief, figure: str, joint: str) -> bool:
    own, mirror = direction(figure, joint), mirror_of(joint)
    value = float(own @ belief.mean)
    least = _LIMITS[figure].least_excess * (1 if mirror else _HEAD_SLACK)
    usual = float(np.median([belief.mean[place(figure, each)] for each in JOINTS]))
    if figure == "offset_rad":
        least, usual = math.copysign(least, value), 0.0
    shares = [(value - usual) / least]
    if mirror:
        own = 2 * own - direction(figure, joint, mirror)
        shares.append(float(own @ belief.mean) / least)
    return min(shares) >= 1 and min(shares) * abs(least) >= _SPREADS * belief.spread(own)


def _evidence(belief: Belief, cause: Unknown) -> str:
    figure, (joint,) = cause
    values, layout = in_units(belief.mean), _LIMITS[figure].layout
    own = layout.format(values[place(figure, joint)], belief.uncertainty(place(figure, joint)))
    others = {"as usual here": np.median([values[place(figure, each)] for each in JOINTS])}
    if mirror := mirror_of(joint):
        others["in its mirror joint"] = values[place(figure, mirror)]
    number = layout.partition(" ")[0]
    told = (
        f"{number.format(max(v, 0) if figure != 'offset_rad' else v)} {where}"
        for where, v in others.items()
    )
    return f"{own} in its walk, beside {', '.join(told)}"


def _late(belief: Belief) -> Iterator[ServoFinding]:
    delay, spread, most = belief.mean[DELAY], belief.uncertainty(DELAY), max(TRAINED_DELAYS_MS)
    if delay - most > max(_DELAY_MARGIN_MS, _SPREADS * spread):
        yield finding(
            "delay",
            None,
            "the servos act late",
            f"{delay:.0f} ± {math.ceil(spread)} ms after a target is written, where policies are "
            f"trained for {min(TRAINED_DELAYS_MS):.0f} to {most:.0f}",
            "run `duckboard doctor`, and mend what it finds on the bus or in the loop; "
            "if the delay stays, train the policy for it",
        )


def _tilted(belief: Belief, doubts: list[Doubt]) -> Iterator[ServoFinding]:
    places = [place("imu_roll_deg"), place("imu_pitch_deg")]
    roll, pitch = belief.mean[places].tolist()
    tilt = math.hypot(roll, pitch)
    if tilt < TRAINED_TILT_DEG + _TILT_MARGIN_DEG:
        return
    spread = belief.spread(
        (roll * direction("imu_roll_deg") + pitch * direction("imu_pitch_deg")) / tilt
    )
    if tilt - TRAINED_TILT_DEG < _SPREADS * spread:
        message = f"the IMU seems tilted by {tilt:.0f} degrees, but a slope or offsets look alike"
        doubts.append(Doubt("look_alike", None, message, WALK_MORE))
        return
    yield finding(
        "imu_tilt",
        None,
        "the IMU is tilted",
        f"by {tilt:.1f} ± {spread:.1f} degrees (roll {roll:+.1f}, pitch {pitch:+.1f}), where "
        f"policies are trained for up to {TRAINED_TILT_DEG:.0f}",
        "seat the IMU's board flat and tighten it; then run `duckboard calibrate`",
    )
