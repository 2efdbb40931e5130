"""`duckboard fit`, as one function."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from duckboard import paths
from duckboard.errors import Fault
from duckboard.fit.blame import blame, checked_policies, find_policy, last_fall
from duckboard.fit.changes import compare
from duckboard.fit.fitting import fit_recordings
from duckboard.fit.judge import BENCH_IT, WALK_MORE
from duckboard.fit.live import LiveRobot
from duckboard.fit.outcome import FitResult, date_of
from duckboard.fit.pooling import joined, pool
from duckboard.fit.ranges import outside_training
from duckboard.fit.result import Doubt, Fit
from duckboard.fit.sources import Named, read_files

Source = str | os.PathLike[str]
ShowProgress = Callable[[str, float], None]
_STALE = Doubt(
    "too_short",
    None,
    "an earlier walk shows no fault, but the robot has since fallen, or walked too briefly to show "
    "a new one",
    f"{WALK_MORE}; or {BENCH_IT}",
)


def fit_robot(
    sources: Source | Iterable[Source] = (),
    *,
    host: str | None = None,
    socket: Source = paths.SOCKET,
    state_dir: Source = paths.STATE_DIR,
    policies: Iterable[Source] = (),
    show_progress: ShowProgress = lambda *_: None,
) -> FitResult:
    """Fit the twin to recordings or a report, as `duckboard fit` does with the same options.

    With no `sources` it takes the robot's own last walk, and stores the result on that robot.
    Input that cannot be read raises a `Fault`.
    """
    files = [Path(sources)] if isinstance(sources, str | os.PathLike) else list(map(Path, sources))
    with contextlib.ExitStack() as stack:
        live = None if files else LiveRobot(stack, Path(socket), host, Path(state_dir))
        pooled = pool(live.recordings() if live else read_files(files))
        notes, fall = pooled.notes, last_fall(pooled.recent)
        given = checked_policies(fall, list(map(Path, policies)))
        if given and not fall:
            notes.append("there is no fall in these recordings, so no policy was tried")
        fit = of_walk = _fit(pooled.used, "fitting", show_progress)
        fell_in = fall.named if fall else None
        if fit.conclusive and not fit.findings and pooled.may_be_stale(fell_in):
            fit = replace(fit, doubts=(_STALE, *fit.doubts))

        stored = None
        if live and fit.tells_something:
            try:
                stored = live.store(fit, pooled.origin)
            except (Fault, OSError) as error:
                notes.append(f"not stored on the robot: {error}")
        elif live:
            notes.append("not stored on the robot, since it tells nothing")

        comparison = None
        if (early := pooled.early) and fit.fitted:
            before = _fit([early], "fitting the early walk", show_progress)
            comparison = compare(before, date_of(early.recording), of_walk)

        def find(path: str, digest: str) -> Path | None:
            copy = live.fetch_policy(path) if live and digest not in given else None
            folders = [*([copy.parent] if copy else []), *(file.parent for file in files), Path()]
            store = live.state_dir if live else Path(state_dir)
            return given.get(digest) or find_policy(path, digest, folders, store)

        blamed = None
        if fall:
            blamed = blame(
                fall,
                fit,
                find,
                lambda progress: show_progress("replaying the fall", progress.fraction),
                background=paths.SOCKET.exists(),
            )
    return FitResult(
        fit=fit,
        recordings=tuple(each.name for each in pooled.used),
        recorded_at=date_of(pooled.used[0].recording),
        body=pooled.origin.body,
        outside_training=outside_training(fit.estimates) if fit.good else None,
        since_early=comparison,
        fall=blamed,
        stored=stored,
        notes=tuple(notes),
        shown=fall.named if fall else pooled.used[0],
    )


def _fit(named: Sequence[Named], doing: str, show: ShowProgress) -> Fit:
    return fit_recordings(joined(named), lambda done, total: show(doing, done / max(total, 1)))
