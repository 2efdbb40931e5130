"""`python -m tools fuzz` and `mutate`."""

import importlib
import json
import os
from pathlib import Path

import pytest

from tests.support.commands import tools
from tools.fuzz.targets import PARSERS

FUZZ_S = int(os.environ.get("DUCKBOARD_FUZZ_S", "20"))
MUTANTS = int(os.environ.get("DUCKBOARD_MUTANTS", "2000"))


@pytest.mark.parametrize("parser", PARSERS)
def test_a_target_passes_on_its_own_seeds(parser):
    """So that a change which breaks a target shows before the next release."""
    target = importlib.import_module(f"tools.fuzz.targets.{parser}")
    assert target.seeds()
    for seed in target.seeds():
        assert len(seed) <= target.MAX_BYTES, "the fuzzer would cut this seed short"
        target.check(seed)


@pytest.mark.release
@pytest.mark.parametrize("parser", PARSERS)
def test_a_parser_survives_seeded_fuzzing(parser, tmp_path, record_property):
    done = tools("fuzz", parser, "--seconds", FUZZ_S, "--out", tmp_path, "--json")
    assert done.returncode == 0, done.stdout + (tmp_path / parser / "log.txt").read_text()[-3000:]
    (result,) = json.loads(done.stdout)["parsers"]
    assert result["executions"] > 100
    assert result["edges"] > 20
    record_property(
        f"fuzzing for {FUZZ_S} s each",
        f"{parser}: {result['executions']:,} inputs, {result['edges']} edges, no finding",
    )


def test_the_fuzzer_stops_after_the_inputs_that_were_asked_for(tmp_path):
    done = tools("fuzz", "imu", "--runs", 600, "--out", tmp_path, "--json")
    (result,) = json.loads(done.stdout)["parsers"]
    assert (done.returncode, result["executions"]) == (0, 600)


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


@pytest.mark.release
def test_each_mutant_of_a_trained_policy_gets_a_verdict(shared, record_property):
    policies = [p for kind in ("duck", "exporters") for p in shared.glob(f"policies/{kind}/*.onnx")]
    done = tools("mutate", *policies, "--count", MUTANTS, "--json")
    tally = json.loads(done.stdout)
    assert (done.returncode, tally["failure"]) == (0, None)
    assert sum(tally["verdicts"].values()) == MUTANTS
    assert {"accepted", "policy.not_a_model", "policy.will_not_open"} < set(tally["verdicts"])
    assert {"loaded", "refused"} <= set(tally["agent"])
    accepted = tally["verdicts"]["accepted"]
    record_property(
        f"{MUTANTS:,} mutants of {len(policies)} policies",
        f"{accepted:,} accepted, {MUTANTS - accepted:,} refused; by the agent: {tally['agent']}",
    )
