"""That the benchmark runs and samples each row. What it finds is for people to judge."""

import json

from tests.support.commands import tools
from tools.bench.growth.inputs import USUAL


def test_a_short_benchmark_samples_the_agent_and_its_floors():
    done = tools("bench", "costs", "stress", "trial", "--rounds=1", "--seconds=3", "--json")

    assert done.returncode == 0, done.stderr
    rows = {row["key"]: row for row in json.loads(done.stdout)["rows"]}
    for key in ("cpu", "memory", "load", "start", "doctor", "status", "period", "trial"):
        assert len(rows[key]["ratios"]) == len(rows[key]["agent"]) > 0, key
    assert rows["memory"]["agent"] < rows["first_memory"]["agent"]
    assert "30 swaps" in rows["missed"]["title"]
    assert rows["rate"]["usual"]


def test_a_short_benchmark_samples_the_agent_and_its_floor_on_the_bus():
    done = tools("bench", "bus", "pressure", "--rounds=1", "--seconds=2", "--json")

    assert done.returncode == 0, done.stderr
    rows = {row["key"]: row for row in json.loads(done.stdout)["rows"]}
    assert rows["gap"]["ratios"][0] > 0
    assert len(rows["pressure"]["agent"]) == len(rows["pressure"]["floor"]) == 1
    assert "s of fitting" in rows["pressure"]["title"]
    assert "without real-time priority" in rows["pressure_ordinary"]["title"]


def test_growth_has_a_row_of_time_and_one_of_memory_for_each_kind_of_work():
    rows = json.loads(tools("bench", "growth", "--rounds=1", "--json").stdout)["rows"]
    assert [row["key"] for row in rows] == [f"{w}_{c}" for w in USUAL for c in ("cpu", "memory")]
    assert all(row["ratios"][0] > 0 for row in rows)


def test_a_policy_that_fails_the_gate_is_not_measured(tmp_path):
    (tmp_path / "page.onnx").write_text("<!DOCTYPE html><html></html>")
    done = tools("bench", "--policy", tmp_path / "page.onnx")
    assert (done.returncode, done.stdout) == (1, "")
    assert "web page" in done.stderr
