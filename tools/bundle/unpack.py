"""From what a person names, an archive or a folder, to a bundle's folder."""

import hashlib
from functools import partial
from pathlib import Path

from duckboard.bake.bundle import LARGEST_ARCHIVE, unpack_bundle
from duckboard.files import read_regular
from duckboard.release.contents import Kind, read_contents
from tools.bundle.recent import cached_recent


def unpack(bundle: Path) -> Path:
    """A folder is taken as it is. An archive is unpacked as on a robot, once for its content."""
    if bundle.is_dir():
        read_contents(Kind.RELEASE, bundle)
        return bundle.resolve()
    digest = hashlib.sha256(read_regular(bundle, LARGEST_ARCHIVE)).hexdigest()
    return next(
        cached_recent("bundle-unpacked", [digest], partial(unpack_bundle, bundle)).iterdir()
    )
