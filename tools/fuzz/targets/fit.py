"""A stored fit, as the agent's gate, `doctor` and the next fit use it."""

import contextlib
import json

from msgspec import to_builtins

from duckboard.bodies.twin.figures import NOMINAL
from duckboard.fit.result import Fit
from duckboard.fit.store import StoredFit, fit_file, fitted_figures, standing_fit, store_fit
from duckboard.recording.origin import Origin, Parts
from duckboard.servos.findings import finding
from duckboard.state_file import NewerState
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, empty_folder

MAX_BYTES = 2048
WORDS = (*JSON_WORDS, '"schema_version":', '"left_knee"', '"mouth"', '"offset"', '"imu"', '"sim"')
mutate = mutate_value
_ORIGIN = Origin(
    body="bus", parts=Parts(replacements={"left_knee": 1}, calibration={"imu": (1, 2)})
)


def seeds() -> list[bytes]:
    stored = StoredFit(
        fitted_at="2026-10-01T12:00:00+00:00",
        origin=_ORIGIN,
        good=True,
        figures=NOMINAL.with_joint("right_knee", strength=0.4),
        findings=(finding("weak", 13, "it is weak", "0.4 of its torque", "replace it"),),
    )
    text = json.dumps({"schema_version": 1, **to_builtins(stored)})
    return [text.encode(), text.encode("utf-8-sig")]


def check(data: bytes) -> None:
    folder = empty_folder("fit")
    fit_file(folder).path.write_bytes(data)
    if figures := fitted_figures(folder, "bus"):
        stored = standing_fit(folder, "bus")
        assert stored, "a file that was refused shapes the twin"
        assert (stored.good, stored.origin.body, stored.figures) == (True, "bus", figures)
    with contextlib.suppress(NewerState):
        store_fit(Fit(figures=NOMINAL, good=False, walked_s=1), _ORIGIN, folder, _ORIGIN)
        assert standing_fit(folder, "bus"), "what was stored cannot be read"
