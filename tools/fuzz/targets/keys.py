"""One file, read as a public key, as a secret key and as a signature."""

import base64
import functools
import io
import random
from pathlib import Path

from duckboard.errors import Fault
from duckboard.release import signing
from duckboard.release.keys import Key, key_file_text, read_key, read_secret_file
from duckboard.release.signature import read_signature, signature_path
from tools.fuzz.mutators import Mutator
from tools.fuzz.properties import require_clear, scratch_folder

MAX_BYTES = 1024
WORDS = ("\r\n", "\n", "\ufeff", "=", "trusted comment: ", "secret key", "Ed", "ED", "Sc", "B2")
_SIGNER = signing.SecretKey(b"a number", bytes(range(32)))
_KEY = Key(Path("minisign.pub"), "", _SIGNER.public_text)
_SIGNED = b"an archive"


def seeds() -> list[bytes]:
    secret = base64.b64encode(b"Ed\0\0B2" + bytes(48) + _SIGNER.packed())
    signature = _SIGNER.sign(_archive()).read_bytes()
    return [key_file_text(_KEY.text), b"untrusted comment: secret key\n" + secret, signature]


def mutate(mutate_bytes: Mutator, data: bytes, max_size: int, seed: int) -> bytes:
    """Where a line is base64, changes what it encodes and keeps its length."""
    lines = data.split(b"\n")
    at = random.Random(seed).randrange(len(lines))
    try:
        old = base64.b64decode(lines[at], validate=True)
    except ValueError:
        old = b""
    if not old:
        return mutate_bytes(data, max_size)
    lines[at] = base64.b64encode(mutate_bytes(old, len(old)).ljust(len(old), b"\0"))
    return b"\n".join(lines)[:max_size]


def check(data: bytes) -> None:
    path = signature_path(_archive())
    for use in _use_as_public_key, _use_as_secret_key, _use_as_signature:
        path.write_bytes(data)
        try:
            use(path)
        except Fault as fault:
            require_clear(fault)


def _use_as_public_key(path: Path) -> None:
    key = read_key(path)
    path.write_bytes(key_file_text(key.text))
    assert read_key(path) == key


def _use_as_secret_key(path: Path) -> None:
    if not read_secret_file(path).encrypted:  # a password costs seconds
        unlocked = signing.unlock(path, lambda: "")
        assert unlocked.packed()[8:72] == _SIGNER.packed()[8:72], "a damaged key would sign"


def _use_as_signature(_: Path) -> None:
    signature = read_signature(_archive())
    assert not signing.matches(io.BytesIO(_SIGNED + b"!"), signature, _KEY), "other bytes pass"
    if signing.matches(io.BytesIO(_SIGNED), signature, _KEY):
        assert signature.lines[2].endswith(b"\tfile:archive\thashed"), "a changed comment passes"


@functools.cache
def _archive() -> Path:
    path = scratch_folder("keys") / "archive"
    path.write_bytes(_SIGNED)
    return path
