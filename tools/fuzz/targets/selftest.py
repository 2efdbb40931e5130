"""`selftest.json`, as the agent, `doctor` and `servo adopt` use it."""

import json

from msgspec import to_builtins
from msgspec.structs import replace

from duckboard.errors import Fault
from duckboard.servos.findings import ServoFinding
from duckboard.servos.record import (
    Battery,
    Measures,
    Selftest,
    forget_baseline,
    how_to_clear,
    in_step,
    selftest_file,
)
from duckboard.text import printable
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, empty_folder, require_clear

MAX_BYTES = 2048
WORDS = (
    *JSON_WORDS,
    *('"baseline":', '"step":', "hand", "tipping", "sweep", "battery", "warning", "mouth"),
    *("swapped", "loose", "reversed", "imu_mount", "battery_sags"),
)
mutate = mutate_value


def seeds() -> list[bytes]:
    jam = ServoFinding(
        id="jammed", severity="failed", joint="left_knee", message="m", evidence="e", repair="r"
    )
    joints = {"left_knee": Measures(travel_rad=0.2, peak_ma=120, strength=0.9)}
    battery = Battery(volts=7.4, lowest_volts=7.1, ohms=0.1)
    passed = Selftest(ok=True, guided=True, joints=joints, battery=battery, baseline=joints)
    failed = replace(passed, ok=False, findings=(in_step("sweep", jam),))
    # As release 0.2.0 wrote it, with no baseline and no step.
    older = {"ok": False, "guided": True, "findings": [jam], "joints": joints}
    documents = [{"schema_version": 1, **to_builtins(each)} for each in (passed, failed, older)]
    return [json.dumps(each).encode() for each in documents]


def check(data: bytes) -> None:
    folder = empty_folder("selftest")
    file = selftest_file(folder)
    file.path.write_bytes(data)
    try:
        test = file.read()
    except Fault as fault:
        require_clear(fault)
        assert file.path.read_bytes() == data, "the file was lost"
        return
    assert test
    printable(how_to_clear(test.standing(()))).encode()
    forget_baseline(folder, ["left_knee"])
    baseline = {joint: own for joint, own in test.baseline.items() if joint != "left_knee"}
    assert file.read() == replace(test, baseline=baseline), "more than the baseline has changed"
