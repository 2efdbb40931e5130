"""Makes keys, signs and verifies, in minisign's formats. libsodium does the cryptography."""

import base64
import hashlib
import os
import struct
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from duckboard.errors import InstallationFault
from duckboard.files import write_atomically
from duckboard.release.errors import BadKey
from duckboard.release.keys import Key, SecretFile, key_file_text, read_key, read_secret_file
from duckboard.release.signature import Signature, signature_path

try:
    from nacl import exceptions, pwhash, signing
except ImportError:
    raise InstallationFault(
        "this duckboard cannot make keys or sign",
        expected="the package pynacl, which a robot's bundle leaves out",
        found="no such package",
        fix="keep secret keys off the robot: use the duckboard that pip installed on your laptop",
    ) from None

# minisign's own costs for scrypt: 1 GiB, and a few seconds.
OPERATIONS, MEMORY_BYTES = 1 << 25, 1 << 30
_ED25519, _PREHASHED, _SCRYPT, _BLAKE2 = b"Ed", b"ED", b"Sc", b"B2"
_TRUSTED = b"trusted comment: "


class SecretKey:
    def __init__(self, number: bytes, seed: bytes) -> None:
        self._number, self._key = number, signing.SigningKey(seed)

    @property
    def public_text(self) -> str:
        return base64.b64encode(_ED25519 + self._number + bytes(self._key.verify_key)).decode()

    def packed(self) -> bytes:
        """The key's number, its two halves and their checksum."""
        content = self._number + bytes(self._key) + bytes(self._key.verify_key)
        return content + hashlib.blake2b(_ED25519 + content, digest_size=32).digest()

    def sign(self, archive: Path) -> Path:
        with archive.open("rb") as file:
            signed = self._key.sign(hashlib.file_digest(file, "blake2b").digest()).signature
        name = "".join(each if each.isprintable() else "?" for each in archive.name)
        comment = f"timestamp:{int(time.time())}\tfile:{name}\thashed".encode()
        lines = [
            b"untrusted comment: signature from minisign secret key",
            base64.b64encode(_PREHASHED + self._number + signed),
            _TRUSTED + comment,
            base64.b64encode(self._key.sign(signed + comment).signature),
        ]
        write_atomically(signature_path(archive), b"\n".join([*lines, b""]))
        return signature_path(archive)


def generate(secret: Path, ask_password: Callable[[], str] | None) -> Key:
    """Write a new pair: `secret`, and the .pub beside it."""
    public = secret.with_suffix(".pub")
    for path in (secret, public):
        if os.path.lexists(path) or secret == public:
            raise BadKey(
                "is the public key's name" if secret == public else "exists, and is left as it is",
                expected="free names for the secret key and its .pub",
                found="a name that is taken",
                fix="sign with the key that you have, or name a new one with --key FILE.key",
                path=path,
            )
    key = SecretKey(os.urandom(8), os.urandom(32))
    if ask_password:
        salt = os.urandom(32)
        lock = _SCRYPT + _BLAKE2 + salt + struct.pack("<QQ", OPERATIONS, MEMORY_BYTES)
        packed = _cipher(key.packed(), ask_password(), salt, OPERATIONS, MEMORY_BYTES)
    else:
        lock, packed = bytes(2) + _BLAKE2 + bytes(48), key.packed()
    comment = f"untrusted comment: minisign {'encrypted ' if ask_password else ''}secret key\n"
    secret.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(secret, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(comment.encode() + base64.b64encode(_ED25519 + lock + packed) + b"\n")
        file.flush()
        os.fsync(file.fileno())
    write_atomically(public, key_file_text(key.public_text))
    return read_key(public)


def unlock(path: Path, ask_password: Callable[[], str]) -> SecretKey:
    stored = read_secret_file(path)
    packed = stored.packed
    if stored.encrypted:
        _require_bearable(stored, path)
        packed = _cipher(packed, ask_password(), stored.salt, stored.operations, stored.memory)
    key = SecretKey(packed[:8], packed[8:40])
    # minisign 0.11 writes no checksum for a key with no password.
    checked = len(packed) if stored.encrypted else 72
    if key.packed()[:checked] != packed[:checked]:
        raise BadKey(
            "the password is wrong" if stored.encrypted else "is damaged",
            expected="a key whose two halves agree",
            found="one whose halves do not",
            fix="try again, or restore the key from your copy",
            path=path,
        )
    return key


def matches(file: IO[bytes], signature: Signature, key: Key) -> bool:
    verifier = signing.VerifyKey(base64.b64decode(key.text)[10:])
    _, first, comment, second = signature.lines
    decoded = base64.b64decode(first)
    algorithm, signed = decoded[:2], decoded[10:]
    if algorithm not in (_ED25519, _PREHASHED) or not comment.startswith(_TRUSTED):
        return False
    if algorithm == _PREHASHED:
        digest = hashlib.blake2b()
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        message = digest.digest()
    else:
        message = file.read()
    try:
        verifier.verify(message, signed)
        verifier.verify(signed + comment.removeprefix(_TRUSTED), base64.b64decode(second))
    except (exceptions.CryptoError, ValueError):
        return False
    return True


def _require_bearable(stored: SecretFile, path: Path) -> None:
    if not (0 < stored.operations <= OPERATIONS and 0 < stored.memory <= MEMORY_BYTES):
        raise BadKey(
            "is damaged",
            expected=f"scrypt's costs at up to {OPERATIONS} operations and {MEMORY_BYTES} bytes",
            found=f"{stored.operations} and {stored.memory}",
            fix="restore the key from your copy",
            path=path,
        )


def _cipher(content: bytes, password: str, salt: bytes, operations: int, memory: int) -> bytes:
    """Encrypts, and decrypts."""
    typed = password.encode(errors="surrogateescape")
    stream = pwhash.scrypt.kdf(len(content), typed, salt, operations, memory)
    return bytes(a ^ b for a, b in zip(content, stream, strict=True))
