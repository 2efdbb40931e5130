"""One text, as a report takes it in: as a config, as `agent.env`, as a manifest and as a log."""

import contextlib
import json

from duckboard.doctor.own_values import MASK, Withheld, own_config, own_manifest, own_variables
from duckboard.doctor.report.redaction import Redactor
from tools.fuzz.properties import JSON_WORDS

MAX_BYTES = 1024
WORDS = (
    *JSON_WORDS,
    *("[policy]\n", "[[policy.skill]]\n", "[wifi]\n", '"""', "'''", "\\\n", " = ", "export "),
    *("DUCKBOARD_BODY=", "password", "token: ", "https://a:b@c/d?e=f", "-----BEGIN "),
)
_SECRET = "Swordfish-77"


def seeds() -> list[bytes]:
    return [
        b'[policy]\nwalk = "a.onnx"\n[[policy.skill]]\nname = "bow"\ncommand = [0, 0.5, 1]\n',
        b'[bus]\nport = "/dev/ttyS2" # note\n[wifi]\nnets = [{ psk = "x", since = 2026-01-01 }]\n',
        b'DUCKBOARD_BODY=fake\nexport TOKEN="two\nlines"\n',
        b'{"policies": [{"file": "a.onnx", "author": {"token": 1}}]}',
        b"fetched https://me:pw@host/a.onnx?sig=1 with --token abc\n",
    ]


def check(data: bytes) -> None:
    text = data.decode(errors="replace")
    if _SECRET in text:
        return  # the fuzzer has copied it from a comparison
    withheld: Withheld = []
    config = own_config(f'{text}\nwifi_password = "{_SECRET}"', withheld)
    assert _SECRET not in config
    config.encode()
    assert _SECRET not in own_variables(f"{text}\nWIFI_PASSWORD={_SECRET}\n", withheld)
    with contextlib.suppress(ValueError, RecursionError):  # the report then leaves the file out
        manifest = json.dumps({**json.loads(own_manifest(text)), "token": _SECRET})
        assert json.loads(own_manifest(manifest))["token"] == MASK
    assert _SECRET not in Redactor([]).redact(f"{text}\npassword={_SECRET}")
    Redactor(withheld).redact(text)
