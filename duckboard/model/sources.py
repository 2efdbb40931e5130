"""From wherever a policy is (a file, a folder, a URL or the Hub) to a model on this machine."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from duckboard.errors import Fault
from duckboard.files import read_regular
from duckboard.model.download import DownloadFault, Progress, download_url, public_url
from duckboard.model.errors import MissingPolicy, SourceFault
from duckboard.model.file import read_model
from duckboard.model.folders import single_policy
from duckboard.model.hub import HubName, download_from_hub
from duckboard.model.side_files import MAX_MODEL_BYTES
from duckboard.paths import LIVE, Root

_FILE_SUFFIXES = (".onnx", ".json", ".data", ".pt", ".pth")


class WrongDigest(SourceFault):
    code = "policy.wrong_digest"


class LocalPolicy(Struct, frozen=True):
    path: Path
    """The model. Its side files and its manifest lie beside it."""
    origin: str
    """An absolute path, a URL without its secrets, or `ORG/NAME@COMMIT:FILE`."""
    downloaded: bool = False
    """If so, `path` lasts only as long as the `with` block."""


def is_remote(source: str, root: Root = LIVE) -> bool:
    """A path that exists wins, and so does one that looks like a mistyped path."""
    if os.path.lexists(root.locate(Path(source))):
        return False
    if source.lower().startswith(("http://", "https://")):
        return True
    if not (name := HubName.parse(source)) or (
        not name.file and source.lower().endswith(_FILE_SUFFIXES)
    ):
        return False
    in_a_folder_here = os.path.isdir(root.locate(Path(name.repository).parent))
    return bool(name.revision or name.file) or not in_a_folder_here


def public_name(source: str) -> str:
    """A remote source as it may be printed."""
    return source if HubName.parse(source) else public_url(source)


@contextlib.contextmanager
def local_policy(
    source: str, sha256: str | None = None, progress: Progress = lambda *_: None
) -> Iterator[LocalPolicy]:
    """Raises a PolicyFault. Nothing is opened with onnxruntime: that is the gate's work."""
    if not source:  # as a path, it would be the current folder
        raise MissingPolicy(
            "the policy's path is empty",
            expected="a file, a folder, a URL or a Hub name",
            found="an empty argument",
            fix="give its path; if that is a shell variable, see that it is set",
        )
    if not is_remote(source):
        path = single_policy(Path(source))
        require_sha256(path, sha256)
        yield LocalPolicy(path, os.path.abspath(path))
        return
    with tempfile.TemporaryDirectory(prefix="duckboard-download-") as folder:
        try:
            policy = _download(source, Path(folder), progress)
            require_sha256(policy.path, sha256)
            yield policy
        except Fault as fault:
            if fault.path and fault.path.is_relative_to(folder):  # which is about to go
                fault.path = fault.path.relative_to(folder)
            raise


def require_sha256(path: Path, wanted: str | None, root: Root = LIVE) -> None:
    """Either the file's own SHA-256, or the digest that also covers its side files."""
    if wanted is None or read_model(path, root).digest == wanted.lower():
        return
    found = hashlib.sha256(read_regular(root.locate(path), MAX_MODEL_BYTES)).hexdigest()
    if found != wanted.lower():
        raise WrongDigest(
            f"its SHA-256 is {found}, expected {wanted.lower()}",
            expected=wanted.lower(),
            found=found,
            fix="do not run it: check the source and the value of --sha256",
            path=path,
        )


def _download(source: str, folder: Path, progress: Progress) -> LocalPolicy:
    try:
        if name := HubName.parse(source):
            path, whole_name = download_from_hub(name, folder, progress)
            return LocalPolicy(path, str(whole_name), downloaded=True)
        return LocalPolicy(download_url(source, folder, progress), public_url(source), True)
    except OSError as error:
        raise DownloadFault(
            f"the download cannot be saved: {error.strerror}",
            expected="a temporary folder with room for the policy",
            found=str(error),
            fix="free some space, or set TMPDIR to another folder",
        ) from None
