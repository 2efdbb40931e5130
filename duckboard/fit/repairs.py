"""What the state folder says of a robot's repairs. It needs no NumPy."""

import contextlib
import hashlib
from pathlib import Path

from duckboard.bodies.bus.calibration import calibration_file
from duckboard.errors import Fault
from duckboard.paths import BOARD_IDENTITIES, LIVE, Root
from duckboard.recording.origin import IMU, Origin, Parts
from duckboard.recording.vetbook import book_file, book_path
from duckboard.servos.record import Selftest, selftest_file


def present_origin(state_dir: Path, body: str) -> Origin:
    return Origin(body=body, board=_board(), parts=present_parts(state_dir))


def present_parts(state_dir: Path, root: Root = LIVE) -> Parts:
    """A file that cannot be read shows no repair. `doctor` names such a file."""
    book = calibration = None
    with contextlib.suppress(Fault):
        book = book_file(root.locate(book_path(state_dir))).read()
    with contextlib.suppress(Fault):
        calibration = calibration_file(root.locate(state_dir)).read()
    values: dict[str, tuple[float, ...]] = {}
    if calibration:
        values = {joint: (offset,) for joint, offset in calibration.offsets_rad.items()}
        values[IMU] = calibration.imu_tilt_deg.roll, calibration.imu_tilt_deg.pitch
    motors, test = book["motors"] if book else (), last_selftest(root.locate(state_dir))
    return Parts(
        replacements={each["joint"]: len(each["retired"]) for each in motors if each["retired"]},
        calibration=values,
        calibrated_at=calibration.measured_at if calibration else None,
        tested_at=test.finished_at if test else None,
    )


def last_selftest(state_dir: Path) -> Selftest | None:
    with contextlib.suppress(Fault):
        return selftest_file(state_dir).read()
    return None


def _board() -> str | None:
    for path in BOARD_IDENTITIES:
        with contextlib.suppress(OSError):
            if number := Path(path).read_bytes().strip(b"\0\n0"):
                # A machine id is not to be shown to others, and recordings are passed around.
                return hashlib.sha256(b"duckboard" + number).hexdigest()[:12]
    return None
