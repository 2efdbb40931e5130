"""Chooses the recordings that show one robot in one state, with no tick twice."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from duckboard.fit.sources import Gathered, Named, SourceFault
from duckboard.fit.stretch import MOST_S
from duckboard.recording.file import Recording
from duckboard.recording.origin import Origin, origin_of
from duckboard.recording.walks import on_rollers, walked_s

APART_S = timedelta(days=1).total_seconds()
ENOUGH_S = 15.0
"""Of a robot's own files, older ones are added only up to this: a fault may be new."""
_A_FEW_STEPS_S = 2.0


class Pool(Struct, frozen=True):
    used: list[Named]
    """The newest first."""
    recent: list[Named]
    """Those that show the robot in the same state or a later one, with or without walking."""
    later_s: float
    """Walking that is newer than all that is used, and too short to take its place."""
    early: Named | None
    notes: list[str]

    @property
    def origin(self) -> Origin:
        return _origin(self.used[0])

    def may_be_stale(self, fell_in: Named | None) -> bool:
        """It has fallen or walked since the walk that is fitted, too briefly to show a fault."""
        if self.later_s >= _A_FEW_STEPS_S:
            return True
        since = self.recent[: self.recent.index(fell_in) + 1] if fell_in else self.used
        newer = [each for each in self.used if each in since]
        return newer != self.used and sum(map(walked_s, joined(newer))) < ENOUGH_S


def pool(gathered: Gathered) -> Pool:
    every, notes = gathered.recordings, list(gathered.notes)
    later = [each for each in every if not each.is_early] or every
    newest = later[0]
    for each in every if gathered.picked else ():
        _require_same_robot(newest, each)
    seconds = {each: walked_s(each.recording) for each in later}
    for each in later:
        if on_rollers(each.recording):
            notes.append(f"left out {each.name}: it is on rollers, and the twin has feet")
    present = [each for each in later if not _outdated(each, newest)]
    # A report made in the morning has a standing robot, and last night's walk.
    sessions = [[each for each in present if _same_state(each, one)] for one in present]
    session = max(sessions, key=lambda one: min(sum(map(seconds.__getitem__, one)), ENOUGH_S))
    used: list[Named] = []
    wanted_s, walked = MOST_S if gathered.picked else ENOUGH_S, 0.0
    for each in later:
        if each in session and seconds[each] and walked < wanted_s:
            used.append(each)
            walked = sum(map(walked_s, joined(used)))
        elif seconds[each] and (gathered.picked or walked < ENOUGH_S):
            why = _outdated(each, newest) or "it is from another day, or a self-test lies between"
            enough = f"{walked:.0f} s of newer walking is enough"
            notes.append(f"left out {each.name}: {enough if each in session else why}")
    used = used or session[:1]
    if gathered.picked and len(used) > 1 and not all(_origin(each).board for each in used):
        notes.append(
            "older releases do not say which robot a recording is of: these count as one's"
        )
    early = next((each for each in every if each.is_early and each not in later), None)
    if early and not _origin(early).same_robot(_origin(newest)):
        early = None
    if early and any(_shared(early.recording, each.recording).any() for each in used):
        early = None
    newer = present[: present.index(session[0])]
    return Pool(used, [*newer, *session], sum(seconds[each] for each in newer), early, notes)


def joined(named: Sequence[Named]) -> list[Recording]:
    """Two that were saved within 30 s of each other share ticks, and become one. Oldest first."""
    whole: list[Recording] = []
    for new in (each.recording for each in named):
        apart = []
        for old in whole:
            if (shared := _shared(new, old)).any():
                ticks = {
                    name: np.concatenate([values, new.ticks[name][~shared]])
                    for name, values in old.ticks.items()
                    if name in new.ticks
                }
                order = np.argsort(ticks["time_s"], kind="stable")
                new = Recording(old.header, {name: each[order] for name, each in ticks.items()}, {})
            else:
                apart.append(old)
        whole = [*apart, new]
    return whole[::-1]


def _shared(one: Recording, other: Recording) -> NDArray[np.bool_]:
    """For each tick of `one`. The clock starts again at each boot, so all readings must agree."""
    mine, theirs = one.ticks, other.ticks
    here, there = (
        (a["time_s"] >= b["time_s"].min(initial=np.inf))
        & (a["time_s"] <= b["time_s"].max(initial=-np.inf))
        for a, b in ((mine, theirs), (theirs, mine))
    )
    same = all(
        np.array_equal(mine[name][here], theirs[name][there], equal_nan=True)
        for name in ("time_s", "positions")
    )
    shared: NDArray[np.bool_] = here & same
    return shared


def _origin(named: Named) -> Origin:
    return origin_of(named.recording.header)


def _outdated(named: Named, newest: Named) -> str | None:
    if not _origin(named).same_robot(_origin(newest)):
        return "it is of another robot, or of a simulation"
    if _origin(newest).repaired_since(_origin(named)):
        return "it is from before a repair or a calibration"
    return None


def _same_state(one: Named, other: Named) -> bool:
    apart_s = abs(one.recording.header["wall_time"] - other.recording.header["wall_time"])
    parts = _origin(one).parts, _origin(other).parts
    return apart_s < APART_S and (parts[0] == parts[1] or None in parts)


def _require_same_robot(one: Named, other: Named) -> None:
    def described(named: Named) -> str:
        origin = _origin(named)
        return f"the {origin.body:.20} body" + (
            f" of board {origin.board:.20}" if origin.board else ""
        )

    if not _origin(one).same_robot(_origin(other)):
        raise SourceFault(
            f"{one.name} and {other.name} are of different robots",
            expected="recordings of one robot",
            found=f"{described(one)}, and {described(other)}",
            fix="fit each robot's recordings apart",
        )
