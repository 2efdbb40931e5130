"""From what a person names, an archive or a folder, to a bundle's folder."""

import hashlib
import io
from pathlib import Path

from duckboard.files import MIB, read_regular
from duckboard.release.contents import Kind, read_contents
from duckboard.release.payload import bad_archive, from_archive
from tools.bundle.recent import cached_recent

_LARGEST_ARCHIVE = 256 * MIB


def unpack(bundle: Path) -> Path:
    """A folder is taken as it is. An archive is unpacked as on a robot, once for its content."""
    if bundle.is_dir():
        read_contents(Kind.RELEASE, bundle)
        return bundle.resolve()
    content = read_regular(bundle, _LARGEST_ARCHIVE)

    def fill(folder: Path) -> None:
        payload = from_archive(io.BytesIO(content), bundle)
        contents = payload.contents
        if contents.kind is not Kind.RELEASE:
            raise bad_archive(bundle, "it is a policy set, where a bundle is needed")
        unpacked = folder / "unpacking"
        payload.unpack(unpacked)
        arch = contents.arch if str(contents.arch).isalnum() else "unknown"
        unpacked.rename(folder / f"duckboard-{contents.version}-{arch}")

    digest = hashlib.sha256(content).hexdigest()
    return next(cached_recent("bundle-unpacked", [digest], fill).iterdir())
