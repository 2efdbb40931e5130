"""`gate-verdicts.json`: damage may cost verdicts, but never adds or alters one."""

import json

from duckboard.policy.known_files import (
    FILE_NAME,
    KnownFile,
    KnownFiles,
    Verdicts,
    encode_verdicts,
    installation_digest,
)
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, empty_folder

MAX_BYTES = 2048
WORDS = (*JSON_WORDS, '"schema_version":', '"files":', '"memory_bytes":', "policy", "detector")
mutate = mutate_value

_FILES = (
    KnownFile("policy", "a" * 64, "b" * 64, recurrent=True, memory_bytes=900_000),
    KnownFile("detector", "c" * 64, "c" * 64),
)
_WRITTEN = [Verdicts(installation_digest(), "1.32.0", _FILES[:count]) for count in range(3)]


def seeds() -> list[bytes]:
    return [encode_verdicts(each) for each in _WRITTEN]


def check(data: bytes) -> None:
    folder = empty_folder("known_files")
    (folder / FILE_NAME).write_bytes(data)
    known = KnownFiles(folder)
    if (known.runtime, known.files) in [("", ()), *((v.runtime, v.files) for v in _WRITTEN)]:
        return
    # The fuzzer sees what is compared, and so can forge a checksum, which damage cannot.
    rewritten = encode_verdicts(Verdicts(installation_digest(), known.runtime, known.files))
    checksum = json.loads(rewritten)["checksum"]
    assert checksum.encode() in data, "a verdict that nobody wrote"
    assert not any(checksum.encode() in seed for seed in seeds()), "the checksum misses a change"
