"""Instruction counts repeat, so unlike seconds they can guard the tick's cost in CI."""

from statistics import median

from tools.bench.instructions import measure_instructions
from tools.bench.robot import write_robot

MOST_TIMES_THE_FLOOR = 1.32


def test_the_tick_has_not_grown(shared, tmp_path):
    write_robot(tmp_path, (shared / "trained/walk.onnx").read_bytes())
    (row,) = measure_instructions(tmp_path)
    ratio = median(row.ratios)
    print(f"{median(row.agent):,.0f} instructions a tick, {ratio:.3f} x a bare session.run")
    # A counter that missed the network's run would pass any upper bound.
    assert 100_000 < median(row.floor) < median(row.agent)
    assert ratio <= MOST_TIMES_THE_FLOOR
