import json
from pathlib import Path

import pytest

from duckboard.files import OversizedFile
from duckboard.model.errors import TraceFault
from duckboard.replay.trace import MAX_TRACE_BYTES, parse_trace, read_trace

ROW = list(range(61))
PLAIN = json.dumps([{"obs": ROW, "reset": True}], indent=1)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        json.dumps([{"Obs": [ROW], "RESET": 1, "time": 0.02}]).encode(),
    ],
    ids=["notepad", "powershell", "batched"],
)
def test_a_trace_reads_the_same_however_it_was_saved(content):
    ((observation, reset, _),) = parse_trace(content, Path("trace.json"))
    assert (observation.tolist(), reset) == (ROW, True)


REFUSED = {
    "is not valid JSON: Expecting": PLAIN[:-9],
    "is not valid JSON: maximum recursion": "[" * 500_000,
    "holds several JSON values": f"{PLAIN}\n{PLAIN}",
    "is not a list of one or more steps": "[]",
    "step 0: it has no list named obs": json.dumps([ROW]),
    "step 1: observation width is 51, expected 61": json.dumps([{"obs": ROW}, {"obs": ROW[:51]}]),
    "step 0: obs[60] is null, expected a number": json.dumps([{"obs": [*ROW[1:], None]}]),
    'step 0: reset is "false", expected true or': json.dumps([{"obs": ROW, "reset": "false"}]),
    "over the limit of 30,000 steps": json.dumps([{}] * 30_001),
    "over the limit": "[" + "[]," * 5_000_000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_trace_is_refused_with_its_cause(message):
    with pytest.raises(TraceFault) as caught:
        parse_trace(REFUSED[message].encode(), Path("trace.json"))
    assert message in caught.value.message


def test_a_huge_trace_is_not_read(tmp_path):
    with (tmp_path / "trace.json").open("wb") as file:
        file.truncate(MAX_TRACE_BYTES + 1)
    with pytest.raises(OversizedFile, match="32 MiB"):
        read_trace(tmp_path / "trace.json")
