"""The figures of a comparison with a recording: by network, by joint, and its failures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duckboard.model.metadata import JOINT_ORDER
from duckboard.replay.replay import Comparison

FIGURES = ("recorded_mean", "replayed_mean", "rms_difference", "max_difference", "max_at_s")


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
        joints.append({"joint": name, **dict(zip(FIGURES, map(float, figures), strict=True))})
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


def _rms(values: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
