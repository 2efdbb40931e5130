"""Keeps a copy of a policy under its digest, so that an override outlives `/tmp`."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from duckboard.errors import Blame, Fault
from duckboard.files import MIB, read_regular, write_atomically
from duckboard.model.errors import ChangedPolicy, PolicyFault
from duckboard.model.file import read_model
from duckboard.model.manifest import MANIFEST_NAME, read_manifest

_LARGEST_FILE = 64 * MIB


@contextlib.contextmanager
def stored_copy(path: Path, state_dir: Path) -> Iterator[Path]:
    """The copy's path. If the block fails, a copy that was not there before is removed."""
    model = read_model(path)
    if not path.name.isprintable():
        raise PolicyFault(
            "has a name that a config cannot hold",
            expected="a name in UTF-8, with no control characters",
            found=ascii(path.name),
            fix="rename the file",
            path=path,
        )
    names = [path.name, *model.side_files]
    if manifest := read_manifest(path.parent):
        manifest.check(path.name)
        names.append(MANIFEST_NAME)
    folder, claims = state_dir / "store" / model.digest, _manifest_bytes(path.parent)
    # Another slot may run the same model from there, under the manifest that it came with.
    if folder.exists() and _manifest_bytes(folder) != claims:
        folder /= hashlib.sha256(claims).hexdigest()[:12]
    is_new = not folder.exists()
    try:
        for name in names:
            write_atomically(folder / name, read_regular(path.parent / name, _LARGEST_FILE))
        if (copied := read_model(folder / path.name).digest) != model.digest:
            raise ChangedPolicy(
                "changed while it was copied",
                expected=f"digest {model.digest}",
                found=f"digest {copied}",
                fix="wait until the export has finished, then load it again",
                path=path,
            )
        yield folder / path.name
    except (Fault, OSError) as error:
        # A daemon that fell silent may have saved the path, so then the copy must stay.
        if is_new and not (isinstance(error, Fault) and error.blame is Blame.ROBOT):
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _manifest_bytes(folder: Path) -> bytes:
    file = folder / MANIFEST_NAME
    return read_regular(file, _LARGEST_FILE) if file.is_file() else b""
