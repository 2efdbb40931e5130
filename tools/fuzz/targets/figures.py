"""A robot's figures, as `trial --robot` reads them."""

import json
from random import Random

from msgspec import to_builtins

from duckboard.bodies.twin.figures import JOINTS, LONGEST_DELAY_MS, NOMINAL, Figures
from duckboard.bodies.twin.figures_file import figures_file, read_figures
from duckboard.errors import Fault
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import JSON_WORDS, empty_folder, require_clear

MAX_BYTES = 4096
WORDS = (*JSON_WORDS, '"schema_version":', '"Delay_MS":', '"joints":', '"LEFT_KNEE":', '"mouth":')
mutate = mutate_value


def seeds() -> list[bytes]:
    worn = NOMINAL.with_joint("left_knee", strength=0.6, friction_nm=0.05, backlash_deg=6)
    texts = [json.dumps(to_builtins(each)) for each in (Figures.draw(Random(0)), worn)]
    by_hand = '{"schema_version": 1,\r\n "Joints": {"Left_Knee": {"STRENGTH": 0.5}}}'
    return [*(text.encode() for text in texts), by_hand.encode("utf-8-sig")]


def check(data: bytes) -> None:
    path = empty_folder("figures") / "robot.json"
    path.write_bytes(data)
    try:
        figures = read_figures(path)
    except Fault as fault:
        require_clear(fault)
        assert path.read_bytes() == data, "the file was lost"
        return
    assert 0 <= figures.delay_ms <= LONGEST_DELAY_MS
    assert figures.joints.keys() <= set(JOINTS)
    figures_file(path).write(figures)
    assert read_figures(path) == figures
