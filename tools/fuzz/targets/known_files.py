"""`gate-verdicts.json`: damage may cost verdicts, but never adds or alters one."""

from duckboard.policy.known_files import KnownFile, Verdicts, decode_verdicts, encode_verdicts
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS

MAX_BYTES = 2048
WORDS = (*JSON_WORDS, '"schema_version":', '"files":', '"memory_bytes":', "policy", "detector")
mutate = mutate_value

_FILES = (
    KnownFile("policy", "a" * 64, "b" * 64, recurrent=True, memory_bytes=900_000),
    KnownFile("detector", "c" * 64, "c" * 64),
)
_WRITTEN = [Verdicts("d" * 64, "1.32.0", _FILES[:count]) for count in range(3)]


def seeds() -> list[bytes]:
    return [encode_verdicts(each) for each in _WRITTEN]


def check(data: bytes) -> None:
    assert decode_verdicts(data) in (None, *_WRITTEN), "a verdict that nobody wrote"
