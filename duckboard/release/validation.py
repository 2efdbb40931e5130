"""Asks a release, with its own onnxruntime, about this robot's own slots. Nothing moves."""

import json
import subprocess
from pathlib import Path

from duckboard import paths
from duckboard.errors import Fault
from duckboard.interpreter import duckboard_command
from duckboard.protocol.jsonrpc import Json
from duckboard.release.architecture import runs_here
from duckboard.release.errors import FailedValidation
from duckboard.release.slots import entries_of, lost_slots, slot_errors

_TIMEOUT_S = 900
# The old release keeps running meanwhile, and a busy board must not make a good file look hung.
_FILE_TIMEOUT_S = 60
_CHECK = ("check", "--run", "--json", "--timeout", str(_FILE_TIMEOUT_S))


def validate_release(root: paths.Root, new: Path, old: Path) -> None:
    """A fault that `old` finds too is the robot's, and does not count against `new`."""
    after = _check(root, new)
    if not after["ok"]:
        _refuse_if_worse(f"release {new.name}", _check_or_nothing(root, old), after, may_drop=False)


def validate_policy_set(root: paths.Root, release: Path, folder: Path) -> None:
    """`folder` is the robot's own path of the set."""
    subject = f"policy set {folder.name}"
    after = _check(root, release, "--policy-dir", str(folder))
    if after["verdict"] == "unhealthy":
        raise _failure(subject, _problems(after))
    # A set's file that the agent refuses on the bus leaves the robot with no policy.
    if any(Path(each["path"] or "").parent == folder for each in after.get("bus_refusals", ())):
        raise _failure(subject, _problems(after))
    if not after["ok"]:
        _refuse_if_worse(subject, _check_or_nothing(root, release), after, may_drop=True)


def validate_for_take_over(root: paths.Root, release: Path) -> None:
    report = _check(root, release)
    if not report["ok"] or report.get("bus_refusals"):
        raise _failure(f"release {release.name}", _problems(report))


def gate_every_file(folder: Path) -> list[Path]:
    """Open and run each policy in `folder`, used by a slot or not. Returns the set's files."""
    from duckboard.policy.gate import Gate
    from duckboard.release.policy_sets import files_of_set, policies_of_set

    policies = policies_of_set(folder)
    with Gate(_FILE_TIMEOUT_S) as gate:
        for policy in policies:
            gate.validate(policy, run=True)
    return files_of_set(folder)


def _refuse_if_worse(subject: str, before: Json, after: Json, *, may_drop: bool) -> None:
    if lost := lost_slots(entries_of(before), entries_of(after), may_drop=may_drop):
        raise _failure(subject, "; ".join(lost))
    newly_broken = after["verdict"] == "unhealthy" and before.get("verdict") != "unhealthy"
    # An ignored config takes every override with it, and no slot shows an error for that.
    if newly_broken or (after.get("config_error") and before and not before.get("config_error")):
        raise _failure(subject, _problems(after))


def _check_or_nothing(root: paths.Root, release: Path) -> Json:
    try:
        return _check(root, release)
    except Fault:
        return {}  # A release too broken to answer is the very one that must be replaceable.


def _check(root: paths.Root, release: Path, *options: str) -> Json:
    subject = f"release {release.name}"
    # For a card of another processor, our own runtime is the nearest judge.
    program = [f"{release}/bin/duckboard"] if runs_here(release) else duckboard_command()
    inside = ["--root", str(root.folder)] if root.folder else []
    try:
        done = subprocess.run(
            [*program, *_CHECK, *inside, *options],
            input="",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _failure(subject, f"it does not run: {error}") from None
    try:
        report = json.loads(done.stdout)
    except ValueError:
        report = None
    match report:
        case {"ok": bool(), "verdict": str()} if done.returncode in (0, 1):
            return dict(report)
        case {"ok": False}:
            raise _failure(subject, _problems(report))
    last_words = done.stderr.strip().rpartition("\n")[2]
    raise _failure(subject, f"its `check` ended with status {done.returncode}: {last_words}")


def _problems(report: Json) -> str:
    found = slot_errors(report)
    found += [f"{each['path']}: {each['message']}" for each in report.get("bus_refusals", ())]
    match report.get("error") or report.get("config_error"):
        case {"message": message, "path": path}:
            found.insert(0, f"{path}: {message}" if path else str(message))
    return "; ".join(found) or str(report.get("verdict"))


def _failure(subject: str, problems: str) -> FailedValidation:
    return FailedValidation(
        f"{subject} fails on this robot: {problems}",
        expected="that this robot's slots load",
        found=problems,
        fix="nothing was switched; mend what is named, or use another build",
    )
