"""From calm runs to a verdict. Sound gaits track loosely, so only what is plain counts."""

from collections.abc import Iterator, Sequence

from duckboard.errors import Notice
from duckboard.trial.lineup import Lineup
from duckboard.trial.results import BLEW_UP, Judgement, Run, Scorecard
from duckboard.trial.scenarios import BACK, FORWARD, LEFT, RIGHT, TURN_LEFT, TURN_RIGHT, Course

# Of the speed that was asked for. Gaits that walk well reach a half to three quarters.
_IGNORED_SHARE = 0.08
_WEAK_SHARE = 0.25
_UNITS = ("m/s", "m/s", "rad/s")
_SIDES = LEFT.name, RIGHT.name
_TURNS = TURN_LEFT.name, TURN_RIGHT.name


def judge(lineup: Lineup, calm: tuple[Run, ...], *, must_obey: bool = True) -> Scorecard:
    """Without `must_obey`, ignoring commands is only a warning."""
    mishaps = [run.mishap for run in calm if run.mishap]
    if mishaps and all(mishap.code == BLEW_UP for mishap in mishaps):
        return unjudged(lineup, mishaps[0])
    if lineup.has_balancer and (mishap := calm[0].mishap):
        text = f"the robot's own policy for standing does not hold the twin up: {mishap}"
        return unjudged(lineup, Notice("trial.no_balance", text))
    reasons = [Notice(r.mishap.code, f"{r.scenario}: {r.mishap}") for r in calm if r.mishap]
    warnings = list(_looseness(calm))
    (reasons if must_obey else warnings).extend(disobedience(calm))
    if lineup.role not in ("walk", "stand") and not lineup.has_balancer:
        text = "there is no walk policy to take over afterwards, so that was not tried"
        warnings.append(Notice("trial.alone", text))
    verdict = Judgement.FAILED if reasons else Judgement.PASSED
    policy = lineup.policy
    return Scorecard(
        policy.path, policy.digest, lineup.role, verdict, tuple(reasons), tuple(warnings), calm
    )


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


def disobedience(runs: Sequence[Run]) -> list[Notice]:
    """Forward, back or turn, clearly ignored or reversed."""
    tracked = {run.scenario: (run, share) for run in runs if (share := run.share) is not None}
    found = [
        _astray(*tracked[name])
        for name in (FORWARD.name, BACK.name)
        if name in tracked and tracked[name][1] < _IGNORED_SHARE
    ]
    # A gait that veers turns well one way and hardly the other, so the two count together.
    turns = [tracked[name] for name in _TURNS if name in tracked]
    if len(turns) == len(_TURNS) and sum(share for _, share in turns) < 2 * _IGNORED_SHARE:
        found += [_astray(run, share) for run, share in turns if share < _IGNORED_SHARE]
    return found


def _looseness(runs: Sequence[Run]) -> Iterator[Notice]:
    """Tracking that is poor, but no reason to fail."""
    failures = disobedience(runs)
    # Few gaits step well to both sides.
    steps_aside = sum(run.share or 0 for run in runs if run.scenario in _SIDES) > 2 * _IGNORED_SHARE
    for run in runs:
        share = run.share
        if share is None or share >= _WEAK_SHARE or (steps_aside and run.scenario in _SIDES):
            continue
        if share >= _IGNORED_SHARE:
            yield Notice("trial.slow", f"{run.scenario}: it is slow: {_speeds(run)}")
        elif (notice := _astray(run, share)) not in failures:
            yield notice


def _astray(run: Run, share: float) -> Notice:
    if share < -_WEAK_SHARE:
        return Notice("trial.reverses", f"{run.scenario}: it goes the other way: {_speeds(run)}")
    return Notice("trial.ignores", f"{run.scenario}: it ignores the command: {_speeds(run)}")


def _speeds(run: Run) -> str:
    axis = run.axis
    assert run.reached
    assert axis is not None
    return f"{run.reached[axis]:z.2f} {_UNITS[axis]} for {run.asked[axis]:g}"
