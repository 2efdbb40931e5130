"""The public keys that a robot trusts. minisign does all the cryptography; this reads only ids."""

import base64
from pathlib import Path

from msgspec import Struct

from duckboard import paths
from duckboard.errors import Fault
from duckboard.files import read_regular, write_atomically
from duckboard.release.errors import BadKey

MAX_FILE_BYTES = 16_384
_KEY_BYTES = 42


class Key(Struct, frozen=True):
    file: Path
    id: str
    text: str


def meaningful_lines(path: Path) -> list[str]:
    text = read_regular(path, MAX_FILE_BYTES).decode("utf-8-sig", "surrogateescape")
    return [line for line in text.replace("\r", "").split("\n") if line.strip()]


def key_id(line: str, length: int) -> str | None:
    """The id, as minisign prints it, in a key's or a signature's line of `length` bytes."""
    try:
        decoded = base64.b64decode(line.strip(), validate=True)
    except ValueError:
        return None
    return decoded[2:10][::-1].hex().upper() if len(decoded) == length else None


def read_key(path: Path) -> Key:
    lines = meaningful_lines(path)
    if lines and len(lines) <= 2 and (identity := key_id(lines[-1], _KEY_BYTES)):
        return Key(path, identity, lines[-1].strip())
    raise BadKey(
        "is not a minisign public key",
        expected="a comment, then one line of 56 characters that starts with RW",
        found="a secret key" if lines and "secret key" in lines[0] else "something else",
        fix="give the .pub file that `minisign -G` wrote; a secret key never goes on a robot",
        path=path,
    )


def trusted_keys(root: paths.Root) -> tuple[list[Key], list[Fault]]:
    """The keys, and what is wrong with the other files. One bad file must not stop updates."""
    keys, faults = [], []
    for path in sorted(root.locate(paths.TRUSTED_KEYS).glob("*.[pP][uU][bB]")):
        try:
            keys.append(read_key(root.locate(paths.TRUSTED_KEYS / path.name)))
        except Fault as fault:
            faults.append(fault)
    return keys, faults


def trust(root: paths.Root, key: Key) -> bool:
    """Plant `key`, never over another: most are called minisign.pub. False if it was there."""
    if any(key.text == known.text for known in trusted_keys(root)[0]):
        return False
    target = root.locate(paths.TRUSTED_KEYS) / f"{key.file.stem}.pub"
    if target.exists():
        target = target.with_stem(f"{key.file.stem}-{key.id}")
    text = f"untrusted comment: minisign public key {key.id}\n{key.text}\n"
    write_atomically(target, text.encode())
    return True
