from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from duckboard.bodies.twin.figures import NOMINAL
from duckboard.cli.trial.scorecards import echo_result
from duckboard.errors import Notice
from duckboard.model.errors import SeveralPolicies
from duckboard.model.folders import checkpoints
from duckboard.trial.outcome import Setup, TrialResult
from duckboard.trial.page import render_page
from duckboard.trial.results import DRIFTS, Judgement, Limits, Outing, Run, Scorecard
from duckboard.trial.scores import Estimate

SETUP = Setup("walk", 50, NOMINAL, None, None, 8, 0, {"duckboard": "1"})


def card(name, push=0.3, turning=0.0, verdict=Judgement.PASSED, warnings=()):
    """Bodies differ far more than policies do, and each run has a little noise."""
    bodies, noise = Random(0), Random(name)

    def outing():
        reached = 0.2, 0, turning + bodies.gauss(0, 0.1) + noise.gauss(0, 0.01)
        limits = Limits(largest_push=push + bodies.gauss(0, 0.2) + noise.gauss(0, 0.02))
        return Outing((Run("forward", "", 1, None, (0.3, 0, 0), reached),), limits)

    varied = tuple(outing() for _ in range(8))
    return Scorecard(Path(name), "", "walk", verdict, (), warnings, varied[:3], varied)


def ranked(*cards, against=None):
    return TrialResult.of(cards, against, str, SETUP)


def test_an_interval_is_students():
    assert Estimate.of([1, None, 2, 3]) == Estimate(2, pytest.approx(4.30 / 3**0.5))
    assert (Estimate.of([4]), Estimate.of([None])) == (Estimate(4), None)


def test_policies_that_cannot_be_told_apart_share_a_rank_and_the_rest_say_what_decided():
    result = ranked(
        card("fell", push=1, verdict=Judgement.FAILED),
        card("weak", push=0.2),
        card("b", push=0.32),
        card("a"),
        card("veers", push=0.9, turning=-0.4),
    )
    assert [(each.path, each.rank, each.decided_by) for each in result.policies] == [
        ("a", 1, None),
        ("b", 1, None),
        ("weak", 3, "largest_push"),
        ("veers", 4, "drift_turning"),
        ("fell", 5, "verdict"),
    ]
    assert result.policies[3].behind == "weak"


def test_a_warning_of_drift_ranks_lower_however_the_varied_bodies_went():
    drifting = card("a", push=0.9, warnings=(Notice(DRIFTS, "it drifts"),))
    fell = Outing((Run("forward", "", 1, Notice("trial.fell", ""), (0.3, 0, 0), None),))
    brittle = replace(card("b"), varied=(fell,) * 8)
    assert [(e.path, e.why) for e in ranked(drifting, brittle).policies] == [
        ("b", ""),
        ("a", "it drifts"),
    ]


def test_only_a_clear_difference_is_worse_than_the_reference():
    result = ranked(card("a", 0.27), card("b", 0.1), card("c", 0.5), against=card("ref"))
    assert {e.path: e.versus for e in result.policies} == {"a": "same", "b": "worse", "c": "better"}
    assert [each.path for each in result.worse] == ["b"]


def test_a_sweep_has_one_row_for_each_policy_by_its_own_name(capsys):
    names = [f"runs/{number}/policy.onnx" for number in range(22)]
    result = ranked(*(card(name, warnings=(Notice("trial.slow", "slow"),)) for name in names))
    echo_result(result, explained=False)
    lines = capsys.readouterr().out.splitlines()
    assert sorted(line.split()[-1] for line in lines if line.startswith("1 ")) == sorted(names)
    assert len(lines) <= 22 + 10
    assert all(f">{name}</a>" in render_page(result) for name in names[::7])


def test_policies_that_were_not_tried_and_a_reference_that_failed_are_told(capsys):
    def untried(name, verdict):
        return Scorecard(Path(name), "", "walk", verdict, (Notice("", f"{name}'s reason"),))

    cards = (untried(name, Judgement.INCONCLUSIVE) for name in "abcd")
    echo_result(ranked(*cards, against=untried("ref", Judgement.FAILED)), explained=False)
    said = capsys.readouterr().out
    assert all(f"{name}'s reason" in said for name in "abcd")
    assert "REF did not pass, so it is no measure: ref: ref's reason" in said


def test_folders_are_searched_to_any_depth_and_each_run_once(tmp_path):
    names = "a.onnx", "runs/b/exported/deep/policy.onnx", "runs/c/policy.ONNX"
    for name in (*names, ".venv/sample.onnx", "runs/c/._policy.onnx"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "runs/a_latest").symlink_to("c")
    (tmp_path / "runs/b/up").symlink_to(tmp_path)
    assert checkpoints(tmp_path) == [tmp_path / name for name in names]
    for number in range(1000):
        (tmp_path / f"{number}.onnx").touch()
    with pytest.raises(SeveralPolicies, match="too much"):
        checkpoints(tmp_path)
