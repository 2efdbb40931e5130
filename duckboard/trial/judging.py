"""From calm runs to a verdict. Sound gaits track loosely, so only what is plain counts."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec.structs import replace

from duckboard.errors import Notice
from duckboard.robot import TRAINED_TWIST
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import BLEW_UP, DRIFTS, Judgement, Outing, Run, Scorecard
from duckboard.trial.run.scenarios import Course

OUTINGS = 3
"""On the usual body. Their noise is always the same, so that no seed changes a verdict."""
# Of the speed that was asked for. Gaits that walk well reach a half to three quarters.
IGNORED_SHARE = 0.08
_WEAK_SHARE = 0.25
# Sound gaits were seen to turn at up to 0.17 rad/s, and to slide at up to 0.06 m/s.
_CLEAR_TURN_RAD_S, _CLEAR_SIDEWAYS_M_S = 0.25, 0.09
_UNITS = ("m/s", "m/s", "rad/s")
_AHEAD, _SIDEWAYS, _TURNING = range(3)


def judge(lineup: Lineup, usual: Sequence[Outing], *, must_obey: bool = True) -> Scorecard:
    """Without `must_obey`, ignoring commands is only a warning."""
    runs = [run for outing in usual for run in outing.runs]
    mishaps = [run.mishap for run in runs if run.mishap]
    if mishaps and all(mishap.code == BLEW_UP for mishap in mishaps):
        return unjudged(lineup, mishaps[0])
    if lineup.has_balancer and not can_stand(usual):
        mishap = next(filter(None, (outing.runs[0].mishap for outing in usual)))
        text = f"the robot's own policy for standing does not hold the twin up: {mishap}"
        return unjudged(lineup, Notice("trial.no_balance", text))
    falls, means = list(_falls(runs)), mean_runs(runs)
    reasons, warnings = (falls, []) if keeps_falling(usual) else ([], falls)
    disobeyed = disobedience(means)
    (reasons if must_obey else warnings).extend(disobeyed)
    warnings += [*_drift(means), *(each for each in _looseness(means) if each not in disobeyed)]
    if lineup.role not in ("walk", "stand") and not lineup.has_balancer:
        text = "there is no walk policy to take over afterwards, so that was not tried"
        warnings.append(Notice("trial.alone", text))
    verdict = Judgement.FAILED if reasons else Judgement.PASSED
    if must_obey and not reasons and stands_still(means):
        text = (
            "it stands still at all that the config's limits allow, which is less than is trained"
        )
        verdict, reasons = Judgement.INCONCLUSIVE, [Notice("trial.limited", text)]
    path, digest = lineup.policy.path, lineup.policy.digest
    found = tuple(reasons), tuple(warnings), tuple(usual)
    return Scorecard(path, digest, lineup.role, verdict, *found)


def keeps_falling(usual: Sequence[Outing]) -> bool:
    """With noise, one mishap proves little."""
    return sum(outing.falls > 0 for outing in usual) > OUTINGS / 2


def can_stand(usual: Sequence[Outing]) -> bool:
    """Where it is to stand first, as in every course but a lone move's."""
    return not keeps_falling([Outing(outing.runs[:1]) for outing in usual])


def unjudged(lineup: Lineup, reason: Notice) -> Scorecard:
    policy = lineup.policy
    return Scorecard(policy.path, policy.digest, lineup.role, Judgement.INCONCLUSIVE, (reason,))


def obstacle(lineup: Lineup, course: Course) -> Notice | None:
    """Why the twin cannot judge it, where that is known beforehand."""
    if lineup.slots.plan.policy.mode == "roller":
        return Notice("trial.rollers", "it is meant for rollers, and the twin has feet")
    if lineup.skill and (lineup.skill.entry_pose or "").lower() == "seated":
        return Notice("trial.seated", "it starts from the seat, which the twin only estimates")
    return None if course else Notice("trial.too_long", "its move takes too long for this trial")


def mean_runs(runs: Sequence[Run]) -> list[Run]:
    """One for each scenario in which it stayed up, with the mean of the speeds that it reached."""
    means = []
    for same in _by_scenario([run for run in runs if run.reached]):
        vx, vy, vyaw = map(fmean, zip(*(run.reached or () for run in same), strict=True))
        means.append(replace(same[0], reached=(vx, vy, vyaw)))
    return means


def disobedience(runs: Sequence[Run]) -> list[Notice]:
    """A command that is clearly reversed; or forward, back or turn, clearly ignored."""
    ahead, back, to_left, to_right, left, right = (
        _best(runs, axis, sign) for axis in (_AHEAD, _SIDEWAYS, _TURNING) for sign in (1, -1)
    )
    # A gait that veers turns well one way and hardly the other, so the two count together.
    turns = sum(run.share or 0 if run else 1 for run in (left, right)) >= 2 * IGNORED_SHARE
    needed = [ahead, back] if turns else [ahead, back, left, right]
    # Sound policies stand still at slow commands, so only the fastest can be ignored.
    found = [r for r in needed if r and _is_full(r) and (r.share or 0) < IGNORED_SHARE]
    # One that slides goes the wrong way to one side, so both sides must.
    sides = [to_left, to_right] if _reverses(to_left) and _reverses(to_right) else []
    found += [r for r in (ahead, back, *sides, left, right) if r and _reverses(r)]
    return [_astray(run) for run in dict.fromkeys(found)]


def _reverses(run: Run | None) -> bool:
    return run is not None and (run.share or 0) < -_WEAK_SHARE


def stands_still(means: Sequence[Run]) -> bool:
    """Whatever it was asked for."""
    shares = [abs(run.share) for run in means if run.share is not None]
    return bool(shares) and max(shares) < IGNORED_SHARE


def _best(runs: Sequence[Run], axis: int, sign: int) -> Run | None:
    """Of the runs in that direction: one that obeys, or else the fastest that was asked for."""
    towards = [r for r in runs if r.axis == axis and r.reached and sign * r.asked[axis] > 0]
    return max(
        towards, key=lambda r: (max(r.share or 0, IGNORED_SHARE), abs(r.asked[axis])), default=None
    )


def _is_full(run: Run) -> bool:
    return any(abs(asked) >= most for asked, most in zip(run.asked, TRAINED_TWIST, strict=True))


def _falls(runs: Sequence[Run]) -> Iterator[Notice]:
    for same in _by_scenario(runs):
        if mishaps := [run.mishap for run in same if run.mishap]:
            text = f"{same[0].scenario}: {mishaps[0]} (in {len(mishaps)} of {len(same)} runs)"
            yield Notice(mishaps[0].code, text)


def _drift(means: Sequence[Run]) -> Iterator[Notice]:
    straight = [(run.scenario, run.reached) for run in means if run.axis == _AHEAD and run.reached]
    for axis, clear, doing in (
        (_TURNING, _CLEAR_TURN_RAD_S, "turns"),
        (_SIDEWAYS, _CLEAR_SIDEWAYS_M_S, "slides"),
    ):
        if clearly := [(name, twist[axis]) for name, twist in straight if abs(twist[axis]) > clear]:
            name, speed = clearly[0]
            how = f"{doing} {'left' if speed > 0 else 'right'} at {abs(speed):.2f} {_UNITS[axis]}"
            yield Notice(DRIFTS, f"{name}: it drifts: asked to go straight, it {how}")


def _looseness(means: Sequence[Run]) -> Iterator[Notice]:
    """Tracking that is poor at its best in some direction, but no reason to fail."""
    # Few gaits step well to both sides.
    steps_aside = sum(r.share or 0 for r in means if r.axis == _SIDEWAYS) > 2 * IGNORED_SHARE
    for axis in (_AHEAD, _TURNING) if steps_aside else (_AHEAD, _SIDEWAYS, _TURNING):
        for run in filter(None, (_best(means, axis, sign) for sign in (1, -1))):
            if (run.share or 0) < IGNORED_SHARE:
                yield _astray(run)
            elif (run.share or 0) < _WEAK_SHARE:
                yield Notice("trial.slow", f"{run.scenario}: it is slow: {_speeds(run)}")


def _by_scenario(runs: Sequence[Run]) -> Iterator[list[Run]]:
    for name in dict.fromkeys(run.scenario for run in runs):
        yield [run for run in runs if run.scenario == name]


def _astray(run: Run) -> Notice:
    if _reverses(run):
        return Notice("trial.reverses", f"{run.scenario}: it goes the other way: {_speeds(run)}")
    return Notice("trial.ignores", f"{run.scenario}: it ignores the command: {_speeds(run)}")


def _speeds(run: Run) -> str:
    axis = run.axis
    assert run.reached
    assert axis is not None
    return f"{run.reached[axis]:z.2f} {_UNITS[axis]} for {run.asked[axis]:g}"
