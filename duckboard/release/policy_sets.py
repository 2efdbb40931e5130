"""Makes a folder of policies into a set, which travels and installs as a release does."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from duckboard.paths import Root
from duckboard.release.contents import Kind, file_digest, set_index
from duckboard.release.payload import from_folder
from duckboard.release.version_store import VersionStore


@contextlib.contextmanager
def staged_set(folder: Path, files: Iterable[Path], version: str) -> Iterator[Path]:
    """A temporary folder with plain copies of `files`, and the `set.json` that lists them."""
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary, f"policies-{version}")
        digests = {}
        for file in files:
            name = file.relative_to(folder)
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            digests[name.as_posix()] = file_digest(shutil.copyfile(file, staged / name))
        (staged / Kind.POLICIES.index_name).write_bytes(set_index(version, digests))
        yield staged


def lay_policy_set(root: Path, folder: Path, version: str = "0") -> None:
    """Make the files in `folder` the current set of the system in `root`, with no validation."""
    store = VersionStore.of(Kind.POLICIES, Root(root.resolve()))
    index = folder / Kind.POLICIES.index_name
    files = [path for path in folder.rglob("*") if path.is_file() and path != index]
    with staged_set(folder, files, version) as staged:
        store.point("current", store.add(from_folder(Kind.POLICIES, staged)))
