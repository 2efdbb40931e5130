"""Reads that cannot hang or flood, and writes that survive a power cut."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path

from duckboard.errors import Fault

MIB = 1 << 20


class UnreadableFile(Fault):
    code = "file.unreadable"


class MissingFile(UnreadableFile):
    code = "file.missing"


class OversizedFile(UnreadableFile):
    code = "file.too_large"


def read_regular(path: Path, limit: int) -> bytes:
    """Read a regular file of at most `limit` bytes. A FIFO or a device is never opened."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
            raise UnreadableFile(
                f"is {kind}, not a regular file",
                expected="a regular file",
                found=kind,
                fix="give the path of the file itself",
                path=path,
            )
        size = status.st_size
        if size <= limit:
            with path.open("rb") as file:
                content = file.read(limit + 1)
            size = len(content)
    except FileNotFoundError:
        raise MissingFile(
            "no such file",
            expected="a file",
            found="a link to nothing" if path.is_symlink() else "nothing at this path",
            fix="correct the path, or copy the file there",
            path=path,
        ) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        fault = UnreadableFile(
            f"cannot be read: {reason}",
            expected="a readable file",
            found=reason,
            fix="check the path, and the permissions of the file and its folders",
            path=path,
        )
        fault.denied = isinstance(error, PermissionError)
        raise fault from None
    if size > limit:
        most = f"{limit / MIB:.3g} MiB" if limit >= MIB else f"{limit:,} bytes"
        raise OversizedFile(
            f"is {size:,} bytes, over the limit of {most}",
            expected=f"at most {limit:,} bytes",
            found=f"{size:,} bytes",
            fix="check that this is the right file",
            path=path,
        )
    return content


def write_atomically(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Leave the old file or the new one, whenever power is cut. Owner, mode and links are kept."""
    path = Path(os.path.realpath(path))
    make_folder(path.parent)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                old = path.stat()
                mode = stat.S_IMODE(old.st_mode)
                if hasattr(os, "fchown"):  # Windows has no owners of this kind
                    os.fchown(descriptor, old.st_uid, old.st_gid)
            os.chmod(descriptor if os.chmod in os.supports_fd else draft, mode)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync_folder(path.parent)


def make_folder(folder: Path) -> None:
    """With its parents. A synced file is still lost if the name of a folder above it is."""
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in new:
        sync_folder(each.parent)


def sync_folder(folder: Path) -> None:
    """Make a rename or a new name in `folder` last."""
    if os.name == "nt":  # where a folder cannot be opened
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
