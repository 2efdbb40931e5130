import pytest

from tools.bench.rows import Row, table
from tools.bench.timing import gaps_s, p99_period_error_ms, rate_error_percent


@pytest.mark.parametrize(
    ("agent", "floor", "reach", "reached"),
    [
        ([1, 3, 9], [1, 1, 1], {"times": 2, "plus": 1}, True),
        ([1, 3.1, 9], [1, 1, 1], {"times": 2, "plus": 1}, False),
        ([1], [0], {"times": 1}, False),
        ([0], [0], {"times": 1}, True),
        ([131], [500], {"plus": 130}, False),
        ([1], [1], {}, None),
    ],
)
def test_a_row_is_judged_by_its_medians(agent, floor, reach, reached):
    assert Row("key", "title", "ms", agent, floor, **reach).reached is reached


def test_the_table_has_ratios_of_neighbouring_samples_with_their_spread():
    row = Row("cpu", "CPU", "%", [3, 8, 5], [2, 2, 4], [100], times=2)
    assert table([row])[-1] == (
        "| CPU, % | 5 (3 to 8) | 2 (2 to 4) | 1.5 (1.25 to 4) | 100 | 2 x | no |"
    )


def test_the_gap_leaves_out_earlier_ticks_and_a_half_written_line():
    ticks = "".join(f"{second} {second + 0.002}\n" for second in range(10, 20))
    assert gaps_s(f"1 2\n{ticks}20 2", since=10) == pytest.approx([0.002] * 10)


def test_late_ticks_show_in_the_period_error_but_not_in_the_rate():
    starts = [tick * 0.02 + 0.003 * (tick % 50 == 25) for tick in range(1001)]
    assert p99_period_error_ms(starts) == pytest.approx(3)
    assert rate_error_percent(starts) == pytest.approx(0, abs=1e-9)
    assert rate_error_percent([tick * 0.025 for tick in range(9)]) == pytest.approx(20)
