"""The robot's pick-up detector: a small network with a contract of its own."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from duckboard.model.errors import ContractFault, StepFault
from duckboard.model.file import Model, read_model, read_unchanged
from duckboard.policy import versions
from duckboard.policy.known_files import KnownFile, KnownFiles
from duckboard.policy.runtime import Session, import_runtime, one_line, open_session
from duckboard.policy.task import Progress, Report
from duckboard.robot import UPRIGHT_GRAVITY

if TYPE_CHECKING:
    from duckboard.policy.gate import Gate

FEATURES = "features"
WINDOW_SHAPE = (1, 50, 63)  # a row for each tick, oldest first
_GRAVITY = slice(3, 6)


class Detector:
    """One thread at a time may use it."""

    def __init__(self, model: Model, session: Session) -> None:
        _require_contract(model, session)
        self.path, self._session = model.path, session
        self._feed = {FEATURES: np.zeros(WINDOW_SHAPE, np.float32)}
        self.window = self._feed[FEATURES][0]
        self.window[:, _GRAVITY] = UPRIGHT_GRAVITY  # so that a first run sees a robot that stands

    def run(self) -> float:
        """The probability that the robot is held, for what the caller has put in `window`."""
        try:
            (output,) = self._session.run(None, self._feed)
            held = float(output.item())
        except Exception as error:  # noqa: BLE001  (onnxruntime's share no narrower base)
            raise self._failed(one_line(error)) from None
        if not math.isfinite(held):
            raise self._failed(str(held))
        return held

    def _failed(self, found: str) -> StepFault:
        return StepFault(
            f"gives no probability when it runs: {found}",
            expected="one finite number",
            found=found,
            fix="restore the stock detector, or set `enabled = false` under [pickup]",
            path=self.path,
        )


def open_detector(gate: "Gate", known: KnownFiles, path: Path) -> Detector:
    """As with a policy, a throwaway process runs an unknown file first."""
    if recalled := known.recall(path, "detector"):
        model, file = recalled
        if detector := known.open_known(file.digest, lambda: _open_and_run(model)):
            return detector
    model = read_unchanged(path, gate.run(_Examination(path), background=True))
    detector = _open_and_run(model)
    known.remember(KnownFile("detector", model.digest, model.main_digest))
    return detector


def _open_and_run(model: Model) -> Detector:
    detector = Detector(model, open_session(model))
    detector.run()
    return detector


class _Examination(Struct, frozen=True):
    path: Path

    def run(self, report: Report) -> str:
        report(Progress(policy=self.path))
        model = read_model(self.path)
        versions.require_stamps(model, import_runtime().__version__)
        _open_and_run(model)
        return model.digest


def _require_contract(model: Model, session: Session) -> None:
    inputs, outputs = session.get_inputs(), session.get_outputs()
    fits = (
        [(port.name, port.type, len(port.shape)) for port in inputs]
        == [(FEATURES, "tensor(float)", len(WINDOW_SHAPE))]
        and all(
            size == wanted or not isinstance(size, int)
            for size, wanted in zip(inputs[0].shape, WINDOW_SHAPE, strict=True)
        )
        and len(outputs) == 1
    )
    if not fits:
        ports = ", ".join(f"{port.name[:60]} {port.shape[:8]}" for port in inputs[:4])
        expected = f"one float32 input, {FEATURES} {list(WINDOW_SHAPE)}, and one output"
        found = f"{ports or 'no input'}, and {len(outputs)} output{'s' * (len(outputs) != 1)}"
        raise ContractFault(
            f"is no pick-up detector: it has {found}, expected {expected}",
            expected=expected,
            found=found,
            fix="correct `model` under [pickup], or remove it to use the stock detector",
            path=model.path,
        )
