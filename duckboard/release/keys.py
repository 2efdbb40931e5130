"""Key files in minisign's formats: the user's own, and those that a robot trusts."""

import base64
import os
import struct
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from duckboard import paths
from duckboard.errors import Fault
from duckboard.files import MissingFile, read_regular, write_atomically
from duckboard.release.errors import BadKey

MAX_FILE_BYTES = 16_384
_KEY_BYTES = 42
# The algorithms of the signature, the password and the checksum; scrypt's salt and costs; the key.
_SECRET = struct.Struct("<2s2s2s32sQQ104s")


class Key(Struct, frozen=True):
    file: Path
    id: str
    text: str


class SecretFile(Struct, frozen=True):
    encrypted: bool
    salt: bytes
    operations: int
    memory: int
    packed: bytes


def meaningful_lines(path: Path) -> list[str]:
    text = read_regular(path, MAX_FILE_BYTES).decode("utf-8-sig", "surrogateescape")
    return [line for line in text.replace("\r", "").split("\n") if line.strip()]


def key_id(line: str, length: int) -> str | None:
    """The id, as minisign prints it, in a key's or a signature's line of `length` bytes."""
    decoded = _decode(line)
    return decoded[2:10][::-1].hex().upper() if len(decoded) == length else None


def _decode(line: str) -> bytes:
    try:
        return base64.b64decode(line.strip(), validate=True)
    except ValueError:
        return b""


def key_file_text(text: str) -> bytes:
    return f"untrusted comment: minisign public key {key_id(text, _KEY_BYTES)}\n{text}\n".encode()


def read_key(path: Path) -> Key:
    lines = meaningful_lines(path)
    if lines and len(lines) <= 2 and (identity := key_id(lines[-1], _KEY_BYTES)):
        return Key(path, identity, lines[-1].strip())
    raise BadKey(
        "is not a minisign public key",
        expected="a comment, then one line of 56 characters that starts with RW",
        found="a secret key" if lines and "secret key" in lines[0] else "something else",
        fix="give the .pub of `duckboard release keygen`; a secret key never goes on a robot",
        path=path,
    )


def read_secret_file(path: Path) -> SecretFile:
    try:
        lines = meaningful_lines(path)
    except MissingFile:
        found = "no such file"
    else:
        decoded = _decode(lines[-1]) if lines else b""
        if len(decoded) == _SECRET.size and decoded[:6] in (b"EdScB2", b"Ed\0\0B2"):
            _, password, _, *rest = _SECRET.unpack(decoded)
            return SecretFile(password == b"Sc", *rest)
        found = "a public key" if len(decoded) == _KEY_BYTES else "something else"
    raise BadKey(
        f"is no secret key: {found}",
        expected="a minisign secret key",
        found=found,
        fix="give the secret key with --key; `duckboard release keygen` makes a pair",
        path=path,
    )


def default_secret_path() -> Path:
    """Where minisign keeps it."""
    return Path(os.environ.get("MINISIGN_CONFIG_DIR") or Path.home() / ".minisign", "minisign.key")


def own_key() -> Key | None:
    """The public half of the user's default key. It never asks for a password."""
    secrets = [default_secret_path()]
    if user := os.environ.get("SUDO_USER"):
        secrets.append(Path(os.path.expanduser(f"~{user}"), ".minisign", "minisign.key"))
    for secret in secrets:
        public = secret.with_suffix(".pub")
        if os.path.isfile(secret) and not (stored := read_secret_file(secret)).encrypted:
            text = base64.b64encode(b"Ed" + stored.packed[:8] + stored.packed[40:72]).decode()
            if not (public.is_file() and read_key(public).text == text):
                return Key(secret, str(key_id(text, _KEY_BYTES)), text)
        if os.path.isfile(public):
            return read_key(public)
    return None


def keys_to_trust(files: Iterable[Path]) -> list[Key]:
    """Those that --trust names, or else the user's own. With none, no update could ever pass."""
    if keys := [read_key(file) for file in files]:
        return keys
    if key := own_key():
        return [key]
    locked = os.path.isfile(default_secret_path())
    raise BadKey(
        "there is no key for the robot to trust, so it would refuse every update",
        expected=f"--trust FILE.pub, or your own key in {default_secret_path().parent}",
        found="a secret key with a password, and no .pub beside it" if locked else "neither",
        fix="give its .pub with --trust, or put that beside the secret key"
        if locked
        else "make one with `duckboard release keygen` on your laptop, or give a .pub with --trust",
    )


def trusted_keys(root: paths.Root) -> tuple[list[Key], list[Fault]]:
    """The keys, and what is wrong with the other files. One bad file must not stop updates."""
    found = sorted(root.locate(paths.TRUSTED_KEYS).glob("*.[pP][uU][bB]"))
    return keys_in(root.locate(paths.TRUSTED_KEYS / path.name) for path in found)


def require_trusted(files: Iterable[Path], trusted: Iterable[Key]) -> None:
    """--trust on an update may only repeat what the first install was given."""
    known = {key.text for key in trusted}
    for key in map(read_key, files):
        if key.text not in known:
            raise BadKey(
                "is not trusted there, and only a first install can give a robot a key",
                expected="no --trust, or a key that the robot has",
                found=f"key {key.id}",
                fix=f"to add a key, copy it into {paths.TRUSTED_KEYS} on the robot",
                path=key.file,
            )


def keys_in(files: Iterable[Path]) -> tuple[list[Key], list[Fault]]:
    keys, faults = [], []
    for path in files:
        try:
            keys.append(read_key(path))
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
    write_atomically(target, key_file_text(key.text))
    return True
