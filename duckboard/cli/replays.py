"""Prints how a policy's answers compare with those of a recording."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckboard.cli.output import echo
from duckboard.diagnostics.replay import TOLERANCE, Comparison
from duckboard.model.metadata import JOINT_ORDER

_FIGURES = ("recorded_mean", "replayed_mean", "rms_difference", "max_difference", "max_at_s")


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    recording, answered = comparison.recording, comparison.answered
    differences = np.abs(comparison.differences[answered])
    times = comparison.recorded("time_s") - recording.ticks["time_s"][0]
    labels, failed = comparison.recorded("label")[answered], comparison.recorded("failed")
    joints = []
    for index, name in enumerate(JOINT_ORDER if answered.any() else ()):
        figures = (
            comparison.recorded("actions")[answered, index].mean(dtype=np.float64),
            comparison.rehearsal.actions[answered, index].mean(dtype=np.float64),
            _rms(differences[:, index]),
            differences[:, index].max(),
            times[answered][differences[:, index].argmax()],
        )
        joints.append({"joint": name, **dict(zip(_FIGURES, map(float, figures), strict=True))})
    return {
        "reason": recording.header["reason"],
        "ticks": len(recording.ticks["time_s"]),
        "same_policy": comparison.same_policy,
        "reproduced": comparison.reproduced,
        "max_difference": float(differences.max()) if answered.any() else None,
        "rows": comparison.rows.tolist(),
        "unknown_state_steps": comparison.unknown_state,
        "networks": [
            {"label": str(label), "steps": len(theirs), "rms_difference": _rms(theirs)}
            for label in dict.fromkeys(labels)
            for theirs in [differences[labels == label]]
        ],
        "joints": joints,
        "failed_on_robot": int(failed.sum()),
        "failures": [
            {"at_s": float(times[step]), "message": message, "on_robot_too": bool(failed[step])}
            for step, message in comparison.rehearsal.failures.items()
        ],
    }


def echo_comparison(comparison: Comparison) -> None:
    summary = comparison_json(comparison)
    if not comparison.same_policy:
        echo("another policy: how it answers what the robot saw, previous actions included")
    else:
        outcome = "reproduced" if comparison.reproduced else "NOT reproduced"
        largest = summary["max_difference"] or 0
        echo(f"{outcome}: the same policy, at most {largest:.2g} off (tolerance {TOLERANCE:g})")
    for network in summary["networks"]:
        difference = f"rms difference {network['rms_difference']:.3g}"
        echo(f"  {network['label']}: {network['steps']} steps, {difference}")
    if comparison.unknown_state:
        echo(f"  {comparison.unknown_state} earlier steps are left out: their state is not known")
    if summary["failed_on_robot"] or summary["failures"]:
        here = len(summary["failures"])
        echo(f"  failed steps: {summary['failed_on_robot']} on the robot, {here} here")
    for failure in summary["failures"][:1]:
        echo(f"  the first here, at {failure['at_s']:.2f} s: {failure['message']}")
    if comparison.reproduced:
        return
    headings = ("mean then", "mean now", "rms diff", "max diff", "at, s")
    echo(f"  {'raw action':<16}" + "".join(f"{heading:>11}" for heading in headings))
    for joint in summary["joints"]:
        echo(f"  {joint['joint']:<16}" + "".join(f" {joint[name]:10.3f}" for name in _FIGURES))
    if comparison.same_policy:
        echo("fix: use the onnxruntime that the robot has, and look for random operators")


def _rms(values: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
