"""Verifies the very bytes that will be unpacked."""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from msgspec import Struct

from duckboard import paths
from duckboard.files import MIB, MissingFile, read_regular
from duckboard.interpreter import bundle_root
from duckboard.release.errors import BadSignature
from duckboard.release.keys import Key, key_id, meaningful_lines, trusted_keys
from duckboard.release.payload import MAX_BYTES, bad_archive, require_room

_SIGNATURE_BYTES = 74


class Signature(Struct, frozen=True):
    signer: str
    lines: tuple[bytes, ...]

    @property
    def text(self) -> bytes:
        return b"\n".join([*self.lines, b""])


def signature_path(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.minisig")


@contextlib.contextmanager
def verified_copy(archive: Path, root: paths.Root) -> Iterator[IO[bytes]]:
    """By the keys that the robot at `root` trusts."""
    keys, faults = trusted_keys(root)
    folder = root.locate(paths.STATE_DIR)
    with verified_by(archive, keys, folder, notes=list(map(str, faults))) as copy:
        yield copy


@contextlib.contextmanager
def verified_by(
    archive: Path, keys: Sequence[Key], folder: Path | None = None, notes: Sequence[str] = ()
) -> Iterator[IO[bytes]]:
    """A copy with no name: nobody can change it after the check, and a kill leaves nothing."""
    signature, size = read_signature(archive), archive.stat().st_size
    key = next((key for key in keys if key.id == signature.signer), None)
    if key is None:
        raise BadSignature(
            "is signed by a key that this robot does not trust",
            expected=f"a trusted key: {', '.join(key.id for key in keys) or 'this robot has none'}",
            found="; ".join([f"key {signature.signer}", *notes]),
            fix=f"sign it with a trusted key, or put this key's .pub in {paths.TRUSTED_KEYS}",
            path=archive,
        )
    require_room(folder or Path(tempfile.gettempdir()), size)
    with tempfile.TemporaryFile(dir=folder) as copy:
        with archive.open("rb") as original:
            shutil.copyfileobj(original, copy, MIB)
        copy.seek(0)
        if not _matches(copy, signature, key):
            raise BadSignature(
                "does not match its signature: it was changed, or cut short",
                expected=f"the bytes that key {signature.signer} signed",
                found=f"{size:,} other bytes",
                fix="copy the archive and its .minisig again",
                path=archive,
            )
        copy.seek(0)
        yield copy


def read_signature(archive: Path) -> Signature:
    if not archive.is_file():
        read_regular(archive, 0)  # raises, and says what is there instead
    if archive.suffix.lower() == ".minisig":
        raise BadSignature(
            "is a signature",
            expected="the archive that it signs",
            found="its .minisig",
            fix=f"give {archive.stem}, and leave this file beside it",
            path=archive,
        )
    if (size := archive.stat().st_size) > MAX_BYTES:
        raise bad_archive(archive, f"it is {size:,} bytes, over 1 GiB")
    path = signature_path(archive)
    try:
        lines = meaningful_lines(path)
    except MissingFile:
        found = "no such file"
    else:
        if len(lines) == 4 and (signer := key_id(lines[1], _SIGNATURE_BYTES)):
            return Signature(signer, tuple(line.encode(errors="surrogateescape") for line in lines))
        found = "a file that is no minisign signature"
    raise BadSignature(
        "is not signed",
        expected=f"its signature in {path.name}",
        found=found,
        fix="sign it with `duckboard release sign`, and copy the .minisig along with it",
        path=archive,
    )


def _matches(file: IO[bytes], signature: Signature, key: Key) -> bool:
    """A bundle carries minisign, and the package has libsodium."""
    if not (bundle := bundle_root()):
        from duckboard.release import signing

        return signing.matches(file, signature, key)
    files = ["-m", f"/proc/self/fd/{file.fileno()}", "-x", "/proc/self/fd/0"]
    done = subprocess.run(
        [bundle / "bin" / "minisign", "-V", "-P", key.text, *files],
        input=signature.text,
        capture_output=True,
        pass_fds=[file.fileno()],
    )
    return done.returncode == 0
