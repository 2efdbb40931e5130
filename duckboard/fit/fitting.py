"""A whole fit: choose the walking, solve, try the result on what was held out, and judge it."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from duckboard.bodies.twin.figures import JOINTS, NOMINAL
from duckboard.fit import judge, unknowns
from duckboard.fit.replay import ANGLES, Candidate, Replayer
from duckboard.fit.result import Doubt, Estimate, Fit
from duckboard.fit.solve import PASSES, Solution, Solver
from duckboard.fit.stretch import Stretch, split, stretches
from duckboard.fit.weighing import usable_rows
from duckboard.recording.file import Recording

_LEAST_S, _ENOUGH_S = 0.25, 10.0
_POOR_MRAD = 30.0


def fit_recordings(
    recordings: Sequence[Recording], progress: Callable[[int, int], None] | None = None
) -> Fit:
    """They are of one robot, oldest first. `progress` gets the passes done, and their number."""
    fitted, held_out = split([each for one in recordings for each in stretches(one)])
    walked_s = round(sum(piece.compared_s for piece in (*fitted, *held_out)), 1)
    doubts = []
    if walked_s < _ENOUGH_S:
        message = f"{walked_s:g} s of walking is too little to clear any joint"
        doubts.append(Doubt("too_short", None, message, judge.WALK_MORE))
    if walked_s < _LEAST_S:
        return Fit(figures=NOMINAL, good=False, walked_s=walked_s, doubts=tuple(doubts))

    done = itertools.count()

    def passed() -> None:
        if progress:
            progress(next(done), PASSES)

    passed()
    volts = round(float(np.median([p.volts for p in fitted if p.volts] or [NOMINAL.volts])), 2)
    solution = Solver(volts).solve(fitted, passed)
    found = unknowns.candidate(solution.vector, volts)
    if not solution.by_the_clock:
        held_out = [piece.evenly_timed() for piece in held_out]
    before, after = _errors_mrad(found, held_out)
    findings, look_alikes = judge.judge(solution.belief)
    if good := after <= _POOR_MRAD:
        doubts += look_alikes
        if walked_s >= _ENOUGH_S:
            swings = np.concatenate([piece.positions for piece in fitted]).std(axis=0)
            doubts += judge.unseen(solution.belief, dict(zip(JOINTS, swings, strict=True)))
    else:
        # Of a robot that fell at once, the ticks held out are the wildest, so no twin comes close.
        # Its delay and its IMU's tilt still show in every joint.
        mostly_explained = walked_s < _ENOUGH_S and after < before / 2
        findings = [each for each in findings if mostly_explained and not each.joint]
        message = f"no twin moves as this robot did: the best is {after:.0f} mrad from it"
        advice = f"{judge.WALK_MORE}, with no hand on it; or {judge.BENCH_IT}"
        doubts.append(Doubt("poor_fit", None, message, advice))
    return Fit(
        figures=found.figures,
        good=good,
        walked_s=walked_s,
        error_before_mrad=before,
        error_after_mrad=after,
        estimates=_estimates(solution),
        findings=tuple(findings),
        doubts=tuple(doubts),
    )


def _errors_mrad(found: Candidate, pieces: Sequence[Stretch]) -> tuple[float, float]:
    """Of the usual twin and of the fitted one, with nothing correcting their joints."""
    replays = Replayer().errors([Candidate(NOMINAL), found], pieces)
    rows = usable_rows(replays[1], pieces)
    squares = np.square(replays[:, rows, ANGLES])
    before, after = (np.sqrt(squares.mean(axis=(1, 2))) * 1000).round(1).tolist()
    return before, after


def _estimates(solution: Solution) -> tuple[Estimate, ...]:
    values = unknowns.in_units(solution.vector).round(4).tolist()
    return tuple(
        Estimate(figure, joint, values[index], round(solution.belief.uncertainty(index), 4))
        for index, (figure, joints) in enumerate(unknowns.UNKNOWNS)
        if figure not in unknowns.NOT_THE_ROBOTS
        for joint in joints or [None]
    )
