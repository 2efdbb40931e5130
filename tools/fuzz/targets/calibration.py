"""A stored calibration, as the agent and `servo adopt` use it."""

import json
import math

from msgspec import to_builtins

from duckboard import robot
from duckboard.bodies.bus import calibration
from duckboard.bodies.bus.calibration import Calibration, Tilt
from duckboard.text import printable
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, empty_folder

MAX_BYTES = 2048
WORDS = (*JSON_WORDS, "0.5", "-0.51", "30", '"schema_version":', '"left_knee":', '"roll":')
mutate = mutate_value


def seeds() -> list[bytes]:
    offsets = {joint: (index - 7) / 50 for index, joint in enumerate(robot.JOINT_NAMES)}
    measured = Calibration(offsets, Tilt(-3.0, 8.0), "2026-10-01T12:00:00+00:00")
    texts = [json.dumps({"schema_version": 1, **to_builtins(c)}) for c in (measured, Calibration())]
    return [text.encode() for text in texts] + [texts[0].encode("utf-8-sig")]


def check(data: bytes) -> None:
    folder = empty_folder("calibration")
    calibration.calibration_file(folder).path.write_bytes(data)
    used, warning = calibration.usable_calibration(folder)
    assert [path.read_bytes() for path in folder.iterdir()] == [data], "the file was lost"
    if warning:
        assert used == Calibration(), "a file that was refused is applied"
        assert "calibration.json" in printable(str(warning))
        return
    assert tuple(used.offsets_rad) == robot.JOINT_NAMES
    assert all(abs(offset) <= calibration.MAX_OFFSET_RAD for offset in used.offsets_rad.values())
    tilt = used.imu_tilt_deg
    assert max(abs(tilt.roll), abs(tilt.pitch)) <= calibration.MAX_TILT_DEGREES
    assert math.isfinite(tilt.degrees)
    assert calibration.clear_offset(folder, "left_knee") == used.offsets_rad["left_knee"]
    cleared = Calibration({**used.offsets_rad, "left_knee": 0.0}, tilt, used.measured_at)
    assert calibration.usable_calibration(folder) == (cleared, None)
