"""Whose fault a fall was: its policy gets the same commands on the fitted twin and the usual."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from duckboard import robot, schema
from duckboard.bodies.twin.figures import LONGEST_DELAY_MS, NOMINAL, Figures
from duckboard.config.settings import ControlSettings, PolicySettings, Settings
from duckboard.errors import Fault
from duckboard.fit.result import Fit
from duckboard.fit.sources import Named
from duckboard.model.errors import PolicyFault
from duckboard.model.file import read_model
from duckboard.policy.gate import Gate
from duckboard.policy.task import Report
from duckboard.recording.falls import falls_in
from duckboard.recording.file import Recording
from duckboard.recording.walks import on_rollers
from duckboard.slots.store import find_bytes
from duckboard.slots.tuning import SlotTuning
from duckboard.trial.entrants import Entrants
from duckboard.trial.lineup import Lineup
from duckboard.trial.run.scenarios import Course, Scenario

RUNS = 12
"""On each twin, with other noise each time."""
# A fit finds the delay to within this, and as little can decide whether a policy falls.
_DELAY_MS = 5.0
_ROLES = ("walk", "stand")
_LONGEST_S = 15.0
_BEYOND_S = 10.0  # a twin need not fall at the very moment that the robot did
_MOST_OTHERS = 20  # a training run's folder may have thousands
_COMMAND_S = 0.2
_STOPPED_S = 2.0
_NOTICED_S = 0.2  # a robot is down for about this long before it counts as fallen
_TIPPING_S = 0.5  # by then the driver may have let go


class WrongPolicy(PolicyFault):
    code = "fit.wrong_policy"


class Blame(Struct, frozen=True, kw_only=True):
    blame: Literal["robot", "policy", "neither", "cannot_tell"]
    message: str
    recording: str
    runs: int = 0
    falls_on_usual: int | None = None
    falls_on_fitted: int | None = None


class _Policy(Struct, frozen=True):
    path: str
    digest: str
    tuning: SlotTuning = SlotTuning()


class _Setup(Struct, frozen=True):
    """The fields of a recording's header that say how the robot drove."""

    policies: dict[str, _Policy]
    policy_settings: PolicySettings = PolicySettings()


class Fall(Struct, frozen=True):
    named: Named
    rows: range
    """From when a policy last began to drive, up to the fall."""

    @property
    def digests(self) -> set[str]:
        return set(self.named.recording.ticks["digest"][self.rows].tolist()) - {""}


def last_fall(recordings: Sequence[Named]) -> Fall | None:
    """`recordings` has the newest first. Of a run of falls, the first has the cause."""
    for named in recordings:
        ticks, hz = named.recording.ticks, named.recording.header["hz"]
        driven = np.flatnonzero((ticks["digest"] != "") & ~ticks["fallen"])
        # A guard may have stopped the policy just before. If a person did, that is why it fell.
        undriven_s = _STOPPED_S if named.recording.header.get("stopped_by") else _NOTICED_S
        for fall in falls_in(named.recording):
            rows = driven[driven < fall.row]
            if len(rows) and fall.row - rows[-1] <= 1 + undriven_s * hz:
                end = int(rows[-1]) + 1
                alike = np.isin(ticks["label"][:end], (*_ROLES, "held", ticks["label"][end - 1]))
                start = max(np.flatnonzero(~alike | ticks["fallen"][:end]).tolist(), default=-1) + 1
                return Fall(named, range(max(start, end - round(_LONGEST_S * hz)), end))
    return None


def checked_policies(fall: Fall | None, files: Sequence[Path]) -> dict[str, Path]:
    """By digest. Another policy's falls would say nothing of this fall."""
    given = {read_model(file).digest: file for file in files}
    for digest, file in given.items():
        if fall and digest not in fall.named.recording.ticks["digest"]:
            raise WrongPolicy(
                f"did not drive in {fall.named.name}",
                expected=f"digest {' or '.join(sorted(each[:12] for each in fall.digests))}",
                found=f"digest {digest[:12]}",
                fix="give the file that fell; `duckboard trial --robot` tries any other",
                path=file,
            )
    return given


def blame(
    fall: Fall, fit: Fit, find: Callable[[str, str], Path | None], report: Report, background: bool
) -> Blame:
    """`find` takes a policy's path on the robot and its digest."""
    name, recording = fall.named.name, fall.named.recording

    def cannot_tell(why: str) -> Blame:
        return Blame(blame="cannot_tell", message=f"cannot tell: {why}", recording=name)

    if on_rollers(recording):
        return cannot_tell("it fell on rollers, and the twin has feet")
    label = str(recording.ticks["label"][fall.rows[-1]])
    if label not in _ROLES:
        return cannot_tell(f"it fell during {label}, and only walking and standing are replayed")
    try:
        setup = schema.parse(_Setup, recording.header)
    except schema.Mismatch:
        return cannot_tell("the recording does not say which policies ran")
    policies = {role: each for role, each in setup.policies.items() if role in _ROLES}
    if "walk" not in policies or fall.digests - {each.digest for each in policies.values()}:
        return cannot_tell("the policy was changed just before or after the fall")
    files = {role: find(each.path, each.digest) for role, each in policies.items()}
    needed = [
        role for role, each in policies.items() if role == "walk" or each.digest in fall.digests
    ]
    if missing := [policies[role] for role in needed if not files[role]]:
        options = " ".join(f"--policy {PurePosixPath(each.path).name}" for each in missing)
        digests = ", ".join(each.digest[:12] for each in missing)
        return cannot_tell(f"the policy that fell (digest {digests}) is not here: pass {options}")
    settings = Settings(
        control=ControlSettings(hz=recording.header["hz"]),
        policy=replace(setup.policy_settings, stand=str(files.get("stand") or "none")),
    )
    tunings = {role: each.tuning for role, each in policies.items()}
    twins = (NOMINAL, fit.figures) if fit.good else (NOMINAL,)
    try:
        with Gate() as gate:
            assert files["walk"]
            lineup = Entrants(gate, "walk", settings).lineup(files["walk"].absolute(), tunings)
            task = Replay(lineup, _course(recording, fall.rows), twins)
            falls = gate.run(task, report, background=background)
    except Fault as fault:  # the fit itself still stands
        return cannot_tell(f"{fault}; {fault.fix}")
    # A short walk may hide the very fault that felled it.
    if not (fit.conclusive or any(falls)):
        falls = falls[:1]
    return verdict(name, *falls)


def verdict(recording: str, usual: int, fitted: int | None = None) -> Blame:
    counts = f"{usual} of {RUNS} runs on the usual twin"
    if fitted is not None:
        counts = f"{fitted} of {RUNS} runs on the fitted twin, and in {usual} on the usual one"
    blamed: Literal["robot", "policy", "neither", "cannot_tell"] = "cannot_tell"
    if usual >= RUNS / 2:
        blamed, words = "policy", "the policy's fault"
    elif fitted is None:
        words = "cannot tell without a good fit"
    elif fitted - usual >= RUNS / 4 and fitted >= 2 * usual:
        blamed, words = "robot", "the robot's fault"
    elif fitted == usual == 0:
        blamed, words = (
            "neither",
            "neither twin falls, so it may have met a push, a step or a cable",
        )
    else:
        words = "cannot tell, since it falls only now and then"
    return Blame(
        blame=blamed,
        message=f"{words}: with the same commands, the policy falls in {counts}",
        recording=recording,
        runs=RUNS,
        falls_on_usual=usual,
        falls_on_fitted=fitted,
    )


def find_policy(path: str, digest: str, folders: Sequence[Path], state_dir: Path) -> Path | None:
    """Where it was on the robot, in the store, or under any name in one of `folders`."""
    named = (folder / PurePosixPath(path).name for folder in folders)
    others = (file for folder in folders for file in folder.glob("*.onnx"))
    # To Windows, a path with two slashes names another machine, which a recording must not choose.
    places = [Path("/", path.lstrip("/\\")), *named, *itertools.islice(others, _MOST_OTHERS)]
    return next(filter(None, (find_bytes(place, digest, state_dir) for place in places)), None)


class Replay(Struct, frozen=True):
    """A task for the gate. It gives how many runs end in a mishap, on each twin."""

    lineup: Lineup
    course: Course
    twins: tuple[Figures, ...]

    def run(self, report: Report) -> list[int]:
        from duckboard.trial.run.runner import Runner
        from duckboard.trial.run.scripts import Conditions, stays_up

        runner = Runner(self.lineup, report)
        bodies = (
            Conditions("fall", _delayed(twin, more_ms), noise)
            for twin in self.twins
            for noise, more_ms in enumerate(np.linspace(-_DELAY_MS, _DELAY_MS, RUNS).tolist())
        )
        stayed = runner.play((stays_up(self.course, body) for body in bodies), progress_to=1)
        return [stayed[first : first + RUNS].count(False) for first in range(0, len(stayed), RUNS)]


def _delayed(figures: Figures, more_ms: float) -> Figures:
    return replace(figures, delay_ms=min(max(figures.delay_ms + more_ms, 0), LONGEST_DELAY_MS))


def _course(recording: Recording, rows: range) -> Course:
    """The recorded twists, from rest, with the last one held a little longer."""
    ticks, hz = recording.ticks, recording.header["hz"]
    driven = [row for row in rows if ticks["digest"][row]]
    driven = driven[: -round(_TIPPING_S * hz) or None] or driven
    step = max(round(_COMMAND_S * hz), 1)
    seen = ticks["observations"][driven[::-step][::-1], robot.OBSERVATION_BLOCKS["twist command"]]
    twists = np.nan_to_num(seen.astype(float)).clip(-10, 10).round(2).tolist()
    course = [Scenario("rest", _COMMAND_S)]
    for (vx, vy, vyaw), same in itertools.groupby(twists):
        seconds = len(list(same)) * step / hz
        course.append(Scenario("replay", seconds, (vx, vy, vyaw), carries_on=True))
    return (*course, replace(course[-1], seconds=_BEYOND_S))
