"""Reads the operator's archives and keys, on the workstation."""

import base64
import hashlib
import json
import re
import tarfile
import zlib
from pathlib import Path

from ansible.errors import AnsibleFilterError
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_NOUNS = {"bundle.json": "release", "set.json": "policy set"}
_MAX_INDEX_BYTES = 8 << 20
_MAX_KEY_BYTES = 16_384
_PUBLIC_KEY = re.compile(rb"(?<![\w+/])RW[A-Za-z0-9+/]{54}(?![\w+/=])")


def archive(name, index_name):
    """Its index names every file's digest, so a robot with the same index has the same archive."""
    if not name:
        return {}
    path, noun = Path(name).expanduser().resolve(), _NOUNS[index_name]
    for file in path, Path(f"{path}.minisig"):
        if not file.is_file():
            raise AnsibleFilterError(f"{file}: no such file; expected a {noun} and its signature")
    try:
        with tarfile.open(path, "r:gz") as tar:
            member = next(m for m in tar if m.isfile() and m.name.split("/")[1:] == [index_name])
            index = tar.extractfile(member).read(_MAX_INDEX_BYTES)
        version = json.loads(index)["version"]
    except StopIteration:
        problem = f"it has no {index_name}"
    except (OSError, EOFError, ValueError, KeyError, tarfile.TarError, zlib.error) as error:
        problem = str(error)
    else:
        digest = hashlib.sha256(index).hexdigest()
        return {"path": str(path), "title": f"{noun} {version}", "digest": digest}
    raise AnsibleFilterError(f"{path} is not a {noun}: {problem}")


def keys(names):
    """Each file's one line of key. Nothing else leaves the workstation, so no secret key can."""
    return sorted({_key(name) for name in ([names] if isinstance(names, str) else names) if name})


def _key(name):
    path = Path(name).expanduser()
    if not path.is_file():
        raise AnsibleFilterError(f"{path}: no such file; expected a minisign public key")
    with path.open("rb") as file:
        found = _PUBLIC_KEY.findall(file.read(_MAX_KEY_BYTES))
    if len(found) != 1:
        raise AnsibleFilterError(f"{path} is not a public key; give the .pub of `release keygen`")
    return found[0].decode()


def key_file(key):
    """Its file's name on a robot."""
    return f"fleet-{hashlib.sha256(key.encode()).hexdigest()[:12]}.pub"


def is_signed(name, trusted):
    """With Ansible's own library, since its Python may not have duckboard."""
    try:
        lines = [line for line in Path(f"{name}.minisig").read_bytes().splitlines() if line.strip()]
        line = base64.b64decode(lines[1])
        algorithm, signer, signature = line[:2], line[2:10], line[10:]
        key = next(key[10:] for key in map(base64.b64decode, trusted) if key[2:10] == signer)
        content = Path(name).read_bytes()
        signed = hashlib.blake2b(content).digest() if algorithm == b"ED" else content
        Ed25519PublicKey.from_public_bytes(key).verify(signature, signed)
    except (IndexError, InvalidSignature, StopIteration, ValueError):
        return False
    return True


class FilterModule:
    def filters(self):
        return {
            "duckboard_archive": archive,
            "duckboard_keys": keys,
            "duckboard_key_file": key_file,
            "duckboard_is_signed": is_signed,
        }
