"""From the archive that a person names to a bundle's folder."""

import io
from pathlib import Path

from duckboard.files import MIB, read_regular
from duckboard.release.contents import Kind
from duckboard.release.payload import bad_archive, from_archive

LARGEST_ARCHIVE = 256 * MIB


def unpack_bundle(archive: Path, parent: Path) -> Path:
    """As on a robot, each file is checked against its digest. Returns a new folder in `parent`."""
    payload = from_archive(io.BytesIO(read_regular(archive, LARGEST_ARCHIVE)), archive)
    contents = payload.contents
    if contents.kind is not Kind.RELEASE:
        raise bad_archive(archive, "it is a policy set, where a bundle is needed")
    arch = contents.arch if str(contents.arch).isalnum() else "unknown"
    folder = parent.resolve() / f"duckboard-{contents.version}-{arch}"
    payload.unpack(folder)
    return folder
