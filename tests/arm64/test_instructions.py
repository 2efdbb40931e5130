"""Instruction counts repeat, so unlike seconds they can guard the tick's cost in CI."""

import re
from statistics import median

from tests.support.commands import CHECKOUT
from tools.bench.instructions import measure_instructions
from tools.bench.robot import write_robot


def documented_ratio():
    page = (CHECKOUT / "docs/performance.md").read_text()
    row = re.search(r"^\| Instructions for a walking tick.*", page, re.MULTILINE)[0]
    return float(row.split("|")[4].split()[0])


def test_the_tick_has_not_grown_10_percent_over_its_documented_ratio(shared, tmp_path):
    write_robot(tmp_path, (shared / "policies/duck/walk.onnx").read_bytes())
    (row,) = measure_instructions(tmp_path)
    ratio = median(row.ratios)
    print(f"{median(row.agent):,.0f} instructions a tick, {ratio:.3f} x a bare session.run")
    # A counter that missed the network's run would pass any upper bound.
    assert 100_000 < median(row.floor) < median(row.agent)
    assert ratio <= 1.1 * documented_ratio()
