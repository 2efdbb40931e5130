"""Shows a network the observations of a recording, and compares its answers with those recorded."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from duckboard.files import read_regular
from duckboard.policy.network import Network
from duckboard.recording.file import MAX_UNPACKED_BYTES, Recording, RecordingFault, parse_recording
from duckboard.replay.rehearsal import Rehearsal, replay
from duckboard.replay.trace import Step, read_trace

TOLERANCE = 1e-5
_ZIP_AND_GZIP = (b"PK", b"\x1f\x8b")


class Comparison(Struct, frozen=True):
    recording: Recording
    rows: NDArray[np.intp]
    """The recording's row for each step of the rehearsal."""
    rehearsal: Rehearsal
    same_policy: bool
    unknown_state: int
    """Steps that were left out, because they come before the first known LSTM state."""
    all_steps: bool = False
    """Whether it was told to take every step, as another policy would."""

    def recorded(self, name: str) -> NDArray[Any]:
        return self.recording.ticks[name][self.rows]

    @property
    def failed_here(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.rows)), list(self.rehearsal.failures))

    @property
    def answered(self) -> NDArray[np.bool_]:
        """The steps that gave actions, both then and now."""
        return np.asarray(np.isfinite(self.differences).all(axis=1) & ~self.recorded("failed"))

    @property
    def differences(self) -> NDArray[np.float64]:
        return np.asarray(self.rehearsal.actions.astype(np.float64) - self.recorded("actions"))

    @property
    def reproduced(self) -> bool | None:
        """None for another policy. A step that failed on the robot must fail here too."""
        if not self.same_policy:
            return None
        # Above 1 the tolerance is relative, as a float32's precision is.
        scale = np.abs(self.recorded("actions")).max(axis=1, initial=1, keepdims=True)
        close = (np.abs(self.differences) <= TOLERANCE * scale).all(axis=1)
        return bool(np.where(self.recorded("failed"), self.failed_here, close).all())


def read_trace_or_recording(path: Path) -> list[Step] | Recording:
    content = read_regular(path, MAX_UNPACKED_BYTES)
    if content.startswith(_ZIP_AND_GZIP) or path.suffix.lower() == ".npz":
        return parse_recording(content, path)
    return read_trace(path)


def compare(
    network: Network, recording: Recording, label: str | None = None, *, all_steps: bool = False
) -> Comparison:
    """A network that is in the recording takes its own steps alone; another takes every step."""
    ticks = recording.ticks
    chosen = _stepped_rows(recording, label)
    own = ticks["digest"] == network.digest
    if same_policy := not all_steps and bool((chosen & own).any()):
        chosen &= own
        steps = _own_steps(network, recording, own)
    else:
        rows = np.flatnonzero(chosen).tolist()
        # It too would have started afresh wherever the robot switched networks or paused.
        steps = {row: Step(ticks["observations"][row], bool(ticks["zeroed"][row])) for row in rows}
    kept = chosen[list(steps)]
    if not kept.any():
        raise RecordingFault(
            "holds no state of this LSTM to start from",
            expected="a checkpoint, or a step from zeroed state",
            found="neither",
            fix="record again within 30 s of enabling the robot",
        )
    rehearsal = _only(replay(network, steps.values(), keep_going=True), kept)
    replayed = np.array(list(steps))[kept]
    return Comparison(
        recording, replayed, rehearsal, same_policy, int(chosen.sum() - kept.sum()), all_steps
    )


def _stepped_rows(recording: Recording, label: str | None) -> NDArray[np.bool_]:
    labels, stepped = recording.ticks["label"], recording.ticks["digest"] != ""
    if not stepped.any():
        raise RecordingFault(
            "has no step of a policy, so there is nothing to rehearse",
            expected="a recording of a robot that was enabled",
            found=f"{len(labels)} ticks of {', '.join(np.unique(labels)[:8]) or 'nothing'}",
            fix="enable the robot, and run `duckboard record` again",
        )
    chosen = stepped if label is None else stepped & (np.char.lower(labels) == label.lower())
    if not chosen.any():
        raise RecordingFault(
            f"has no step with the label {label!r}",
            expected=f"one of: {', '.join(np.unique(labels[stepped])[:20])}",
            found=repr(label),
            fix="give one of those, or no --label",
        )
    return np.asarray(chosen)


def _own_steps(network: Network, recording: Recording, own: NDArray[np.bool_]) -> dict[int, Step]:
    """By row. Each checkpoint is taken up, so that two CPUs' rounding cannot add up for long."""
    steps: dict[int, Step] = {}
    known, state = not network.recurrent, None
    for row in np.flatnonzero(own).tolist():
        zeroed = bool(recording.ticks["zeroed"][row])
        if known := known or zeroed or state is not None:
            steps[row] = Step(recording.ticks["observations"][row], zeroed, state)
        state = recording.checkpoints.get(row)
        if state is not None and state.size != network.state.size:
            raise RecordingFault(
                "has a checkpoint that does not fit the policy that it names",
                expected=f"{network.state.size} numbers",
                found=f"{state.size} after row {row}",
                fix="copy the file from the robot again",
            )
    return steps


def _only(rehearsal: Rehearsal, kept: NDArray[np.bool_]) -> Rehearsal:
    """Steps under another label were run only because they carry the state along."""
    old_steps = enumerate(np.flatnonzero(kept).tolist())
    failures = {new: rehearsal.failures[old] for new, old in old_steps if old in rehearsal.failures}
    return Rehearsal(rehearsal.actions[kept], rehearsal.step_ms[kept], failures)
