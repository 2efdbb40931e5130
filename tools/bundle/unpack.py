"""From what a person names, an archive or a folder, to a bundle's folder."""

import hashlib
import json
from pathlib import Path

from duckboard.errors import Fault
from duckboard.files import MIB, read_regular
from tools.bundle.recent import cached_recent
from tools.host.programs import ProgramFailed, require, run

_LARGEST_ARCHIVE = 256 * MIB


class NotABundle(Fault):
    code = "tools.not_a_bundle"

    def __init__(self, path: Path, found: str) -> None:
        super().__init__(
            "is not a duckboard bundle",
            expected="duckboard-VERSION-ARCH.tar.gz, or the folder inside it",
            found=found,
            fix="copy it again, or build one: make bundle",
            path=path,
        )


def unpack(bundle: Path) -> Path:
    """A folder is taken as it is. An archive is unpacked into the cache, once for its content."""
    if bundle.is_dir():
        bundle_arch(bundle)
        return bundle.resolve()

    def fill(folder: Path) -> None:
        try:
            run(require("tar"), "-xzf", bundle.resolve(), "--no-same-owner", "-C", folder)
        except ProgramFailed as failure:
            raise NotABundle(bundle, failure.found) from None

    digest = hashlib.sha256(read_regular(bundle, _LARGEST_ARCHIVE)).hexdigest()
    descriptions = list(cached_recent("bundle-unpacked", [digest], fill).glob("*/bundle.json"))
    if len(descriptions) != 1:
        raise NotABundle(
            bundle, f"an archive with {len(descriptions)} folders that have bundle.json"
        )
    return descriptions[0].parent


def bundle_arch(folder: Path) -> str:
    try:
        return str(json.loads((folder / "bundle.json").read_bytes())["arch"])
    except (OSError, ValueError, LookupError, TypeError):
        raise NotABundle(folder, "a folder with no valid bundle.json") from None
