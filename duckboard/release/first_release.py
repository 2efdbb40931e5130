"""Release 0.1.0 predates today's robot. Where it cannot start, a return to it is refused.

Its own `check` passes such a robot, so its limits are written down here. They never change.
"""

import contextlib
from collections.abc import Iterator

from packaging.version import Version

from duckboard.config.layers import Config, read_config
from duckboard.errors import ConfigFault, Fault
from duckboard.recording.vetbook import ROBOTS_BOOK, book_file
from duckboard.release import health
from duckboard.release.contents import Contents, Kind
from duckboard.release.errors import CannotStart
from duckboard.release.machine import Machine

_VERSION = Version("0.1.0")
# `tools bundle --version` stamps any version on it, but no later release has this file.
_ITS_OWN_FILE = "lib/python3/dist-packages/duckboard/release/shelf.py"
_BOARDS = {"zero3", "beta"}
_BUS_KEYS = {"bus.port", "bus.fast_sync_read"}
_FAST_SYNC_READ_FIRMWARE = 46


def refuse_if_it_cannot_start(machine: Machine, contents: Contents | None) -> None:
    if contents is None or contents.kind is not Kind.RELEASE:
        return
    if Version(contents.version) > _VERSION and _ITS_OWN_FILE not in contents.files:
        return
    try:
        config = read_config(None, machine.root)
    except ConfigFault:
        return  # no release starts on this config, and validation says so
    if obstacles := "; ".join(_obstacles(machine, config)):
        raise CannotStart(
            f"release {contents.version} cannot start on this robot: {obstacles}",
            expected="a robot that this older release knows",
            found=obstacles,
            fix="nothing was switched; install a newer release, or return to robotd with "
            "`duckboard service hand-back`. Do not name another board: that turns the IMU",
        )


def _obstacles(machine: Machine, config: Config) -> Iterator[str]:
    # It rejects an unknown board in the base file even where the upper file names another.
    for board in {config.beneath.board.version, config.settings.board.version} - _BOARDS:
        yield f"it does not know the board {board}"
    if keys := [key for key in config.sources if key.startswith("bus.") and key not in _BUS_KEYS]:
        yield f"it takes {', '.join(keys)} for a sign of another maker's servos"
    old = sorted(each for each in _firmware(machine) if each < _FAST_SYNC_READ_FIRMWARE)
    if old and config.settings.bus.fast_sync_read:
        versions = " and ".join(map(str, old))
        yield f"it takes servo firmware {versions} for too old, unless bus.fast_sync_read is false"


def _firmware(machine: Machine) -> set[int]:
    """From the running agent, or else from the vet book, which robotd keeps too."""
    snapshot = health.snapshot(machine) if machine.systemd else None
    if snapshot and snapshot.health.bus.firmware:
        return set(snapshot.health.bus.firmware)
    # A book that is damaged, or has no firmware in it, is no reason to refuse.
    with contextlib.suppress(Fault, ValueError, LookupError, TypeError):
        book = book_file(machine.root.locate(ROBOTS_BOOK)).read()
        identities = [motor.get("identity") for motor in book["motors"]] if book else []
        return {int(identity["firmware"]) for identity in identities if identity}
    return set()
