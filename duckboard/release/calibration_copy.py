"""The laptop's copy of each robot's calibration, which a factory reset would otherwise lose."""

import io
import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

import click

from duckboard.bodies.bus.calibration import Calibration, calibration_file
from duckboard.client.shell import Shell
from duckboard.errors import Fault
from duckboard.files import write_atomically
from duckboard.paths import BOARD_IDENTITIES

_NAME = calibration_file(Path()).path.name


def keep_copy(shell: Shell, state_dir: PurePosixPath) -> Path | None:
    """Returns the copy if it is new. A damaged file never replaces it, and an older one is kept."""
    content = shell.read(state_dir / _NAME)
    if not (content and _parse(content)):
        return None
    copy = _place(shell)
    if copy is None:
        return None
    if copy.is_file():
        if (old := copy.read_bytes()) == content:
            return None
        write_atomically(copy.with_stem(f"{copy.stem}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"), old)
    write_atomically(copy, content)
    return copy


def lost_calibration(shell: Shell, state_dir: PurePosixPath) -> tuple[Path, Calibration] | None:
    """Our copy, if this robot has no calibration of its own."""
    copy = _place(shell)
    if copy and copy.is_file() and shell.run("test", "-e", state_dir / _NAME).status:
        return (copy, calibration) if (calibration := _parse(copy.read_bytes())) else None
    return None


def restore(shell: Shell, copy: Path, state_dir: PurePosixPath) -> None:
    content = copy.read_bytes()
    sent = shell.put(_NAME, io.BytesIO(content), len(content), lambda _: None)
    script = 'mkdir -p "$1" && cp "$0" "$2.new" && sync && mv "$2.new" "$2" && sync'
    shell.must("sh", "-c", script, sent, state_dir, state_dir / _NAME)


def _place(shell: Shell) -> Path | None:
    # Every robot has the same address on its USB link, so the board's own number names the copy.
    for path in BOARD_IDENTITIES:
        name = re.sub(rb"[^0-9A-Za-z]", b"", shell.read(PurePosixPath(path)) or b"").decode()[:64]
        if name.strip("0") and name != "uninitialized":
            return Path(click.get_app_dir("duckboard"), "calibrations", f"{name}.json")
    return None


def _parse(content: bytes) -> Calibration | None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _NAME).write_bytes(content)
        try:
            return calibration_file(Path(folder)).read()
        except Fault:
            return None
