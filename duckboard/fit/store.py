"""`fit.json`: the robot's own last fit, less what has been repaired since. It needs no NumPy."""

import contextlib
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from duckboard import schema
from duckboard.bodies.twin.figures import JOINTS, SOUND, Figures
from duckboard.errors import Fault, RobotFault
from duckboard.fit.repairs import last_selftest, present_parts
from duckboard.fit.result import Fit
from duckboard.paths import LIVE, Root
from duckboard.recording.origin import IMU, Origin, Parts
from duckboard.servos.findings import ServoFinding
from duckboard.state_file import StateFile

# For each finding of a joint: its figure, and the self-test's measure of the same thing.
_FIGURE_OF = {
    "weak": "strength",
    "friction": "friction_nm",
    "backlash": "backlash_deg",
    "offset": "offset_rad",
}
_MEASURE_OF = {"weak": "strength", "friction": "friction_ma", "backlash": "backlash_deg"}


class NotThisRobot(RobotFault):
    code = "fit.not_this_robot"


class StoredFit(Struct, frozen=True, kw_only=True):
    fitted_at: str
    origin: Origin
    """Of the walk, so that a repair between the walk and its fit counts too."""
    good: bool
    figures: Figures
    findings: tuple[ServoFinding, ...] = ()


def fit_file(state_dir: Path) -> StateFile[StoredFit]:
    return StateFile(state_dir / "fit.json", partial(schema.parse, StoredFit))


def store_fit(fit: Fit, origin: Origin, state_dir: Path, present: Origin) -> Path:
    """An earlier finding stays where this fit cannot tell. `present` is the robot as it is now."""
    file = fit_file(state_dir)
    if (found := file.recover()).fault and not found.writable:
        raise found.fault
    old = found.value and _as_repaired(found.value, state_dir, LIVE)
    if not origin.same_robot(present) or (old and not origin.speaks_for(old.origin.body)):
        raise NotThisRobot(
            "the walk is of another robot, or of a simulation",
            expected="a walk of the robot whose state folder this is",
            found=f"one on the {origin.body or 'unknown'} body",
            fix="walk this robot, and fit again; give a simulation a --state-dir of its own",
            path=file.path,
        )
    figures, findings = fit.figures, list(fit.findings)
    unsure, found_again = {each.joint for each in fit.doubts}, set(map(_subject, findings))
    if old and old.origin.same_robot(origin):
        for each in old.findings:
            if _subject(each) not in found_again and (each.joint in unsure or not fit.conclusive):
                findings.append(replace(each, found_at=each.found_at or old.fitted_at))
                if each.joint in JOINTS and (name := _FIGURE_OF.get(each.id)):
                    value = getattr(old.figures.joint(each.joint), name)
                    figures = figures.with_joint(each.joint, **{name: value})
    stored = StoredFit(
        fitted_at=datetime.now(UTC).isoformat(timespec="seconds"),
        origin=replace(origin, parts=origin.parts or present.parts),
        good=fit.conclusive,
        figures=figures,
        findings=tuple(findings),
    )
    file.write(stored)
    return file.path


def standing_fit(state_dir: Path, body: str | None, root: Root = LIVE) -> StoredFit | None:
    """What still holds for that body. Raises a Fault for a file that cannot be read."""
    stored = fit_file(root.locate(state_dir)).read()
    if not (stored and stored.origin.speaks_for(body)):
        return None
    return _as_repaired(stored, state_dir, root)


def fitted_figures(state_dir: Path, body: str) -> Figures | None:
    """The twin to try new policies on, where there is a good fit."""
    with contextlib.suppress(Fault):
        if (stored := standing_fit(state_dir, body)) and stored.good:
            return stored.figures
    return None


def _subject(finding: ServoFinding) -> tuple[str, str | None]:
    return finding.id, finding.joint


def _as_repaired(stored: StoredFit, state_dir: Path, root: Root) -> StoredFit:
    then, now = stored.origin.parts or Parts(), present_parts(state_dir, root)
    replaced, calibrated = now.replaced_since(then), now.calibrated_since(then)
    cleared: set[tuple[str, str | None]] = {(id, j) for id in _FIGURE_OF for j in replaced}
    cleared |= {("offset", joint) for joint in calibrated}
    if now.tested_at != then.tested_at:
        cleared |= _passed(root.locate(state_dir)) & set(map(_subject, stored.findings))
    figures = stored.figures
    for id, joint in cleared:
        if joint and joint in figures.joints:
            figures = figures.with_joint(joint, **{_FIGURE_OF[id]: getattr(SOUND, _FIGURE_OF[id])})
    for joint in replaced & figures.joints.keys():
        figures = figures.with_joint(joint, gear_friction=SOUND.gear_friction)
    if IMU in calibrated:
        cleared.add(("imu_tilt", None))
        figures = replace(figures, imu_roll_deg=0.0, imu_pitch_deg=0.0)
    findings = tuple(each for each in stored.findings if _subject(each) not in cleared)
    return replace(stored, figures=figures, findings=findings)


def _passed(state_dir: Path) -> set[tuple[str, str]]:
    """What the last self-test measured, on the joints that it found nothing wrong with."""
    if not (test := last_selftest(state_dir)):
        return set()
    faulty = {each.joint for each in test.findings}
    return {
        (id, joint)
        for joint, measures in test.joints.items()
        for id, measure in _MEASURE_OF.items()
        if joint not in faulty and getattr(measures, measure) is not None
    }
