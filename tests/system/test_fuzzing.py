"""The short forms of `python -m tools fuzz` and `mutate`."""

import json
from pathlib import Path

import pytest

from tests.support.commands import tools
from tools.fuzz.targets import PARSERS


@pytest.mark.parametrize("parser", PARSERS)
def test_a_parser_survives_seeded_fuzzing(parser, tmp_path):
    done = tools("fuzz", parser, "--runs", 600, "--out", tmp_path, "--json")
    assert done.returncode == 0, done.stdout + (tmp_path / parser / "log.txt").read_text()[-3000:]
    (result,) = json.loads(done.stdout)["parsers"]
    assert result["executions"] == 600
    assert result["edges"] > 20


def test_the_fuzzer_reports_a_fault_that_was_put_in(tmp_path):
    (tmp_path / "python").mkdir()
    sabotage = "import duckboard.bodies.bus.imu as imu; imu.Imu.ready = True"
    (tmp_path / "python/sitecustomize.py").write_text(sabotage)
    search_path = str(tmp_path / "python")
    done = tools("fuzz", "imu", "--out", tmp_path, "--json", env={"PYTHONPATH": search_path})
    (result,) = json.loads(done.stdout)["parsers"]
    assert done.returncode == 1
    assert Path(result["finding"]).read_bytes()
    assert "ready too soon" in Path(result["log"]).read_text()


def test_each_mutant_of_a_trained_policy_gets_a_verdict(shared):
    policies = [p for kind in ("duck", "exporters") for p in shared.glob(f"policies/{kind}/*.onnx")]
    done = tools("mutate", *policies, "--count", 150, "--agent-every", 5, "--json")
    tally = json.loads(done.stdout)
    assert (done.returncode, tally["failure"]) == (0, None)
    assert sum(tally["verdicts"].values()) == 150
    assert {"accepted", "policy.not_a_model", "policy.will_not_open"} < set(tally["verdicts"])
    assert {"loaded", "refused"} <= set(tally["agent"])
