"""Has minisign verify the very bytes that will be unpacked."""

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from duckboard import paths
from duckboard.errors import InstallationFault
from duckboard.files import MIB, MissingFile, read_regular
from duckboard.interpreter import bundle_root
from duckboard.release.errors import BadSignature
from duckboard.release.keys import Key, key_id, meaningful_lines, trusted_keys
from duckboard.release.payload import MAX_BYTES, bad_archive, require_room

_SIGNATURE_BYTES = 74


def signature_path(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.minisig")


@contextlib.contextmanager
def verified_copy(archive: Path, root: paths.Root) -> Iterator[IO[bytes]]:
    """A copy with no name: nobody can change it after the check, and a kill leaves nothing."""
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
    size = archive.stat().st_size
    if size > MAX_BYTES:
        raise bad_archive(archive, f"it is {size:,} bytes, over 1 GiB")
    signature, signer = _read_signature(archive)
    key = _trusted_key(archive, signer, root)
    folder = root.locate(paths.STATE_DIR)
    require_room(folder, size)
    with tempfile.TemporaryFile(dir=folder) as copy:
        with archive.open("rb") as original:
            shutil.copyfileobj(original, copy, MIB)
        copy.seek(0)
        files = ["-m", f"/proc/self/fd/{copy.fileno()}", "-x", "/proc/self/fd/0"]
        done = subprocess.run(
            [_minisign(), "-V", "-P", key.text, *files],
            input=signature,
            capture_output=True,
            pass_fds=[copy.fileno()],
        )
        if done.returncode:
            raise BadSignature(
                "does not match its signature: it was changed, or cut short",
                expected=f"the bytes that key {signer} signed",
                found=f"{size:,} bytes; minisign: {done.stderr.decode(errors='replace').strip()}",
                fix="copy the archive and its .minisig again",
                path=archive,
            )
        yield copy


def _read_signature(archive: Path) -> tuple[bytes, str]:
    path = signature_path(archive)
    try:
        lines = meaningful_lines(path)
    except MissingFile:
        found = "no such file"
    else:
        if len(lines) == 4 and (signer := key_id(lines[1], _SIGNATURE_BYTES)):
            return "\n".join([*lines, ""]).encode(errors="surrogateescape"), signer
        found = "a file that is no minisign signature"
    raise BadSignature(
        "is not signed",
        expected=f"its signature in {path.name}",
        found=found,
        fix="sign it with `python -m tools sign`, and copy the .minisig along with it",
        path=archive,
    )


def _trusted_key(archive: Path, signer: str, root: paths.Root) -> Key:
    keys, faults = trusted_keys(root)
    for key in keys:
        if key.id == signer:
            return key
    raise BadSignature(
        "is signed by a key that this robot does not trust",
        expected=f"a trusted key: {', '.join(key.id for key in keys) or 'this robot has none'}",
        found="; ".join([f"key {signer}", *map(str, faults)]),
        fix=f"sign it with a trusted key, or put this key's .pub in {paths.TRUSTED_KEYS}",
        path=archive,
    )


def _minisign() -> Path:
    if bundle := bundle_root():
        return bundle / "bin" / "minisign"
    if found := shutil.which("minisign"):
        return Path(found)
    raise InstallationFault(
        "minisign is not installed",
        expected="minisign on PATH, since this duckboard is not a bundle",
        found="no such program",
        fix="sudo apt-get install minisign",
    )
