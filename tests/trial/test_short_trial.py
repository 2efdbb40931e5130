import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from duckboard.bodies.twin.flock import Flock
from duckboard.model.errors import HarmfulPolicy
from duckboard.policy.gate import Gate
from duckboard.slots.tuning import SlotTuning
from duckboard.trial.explain.quick_search import BUDGET_S
from duckboard.trial.short import ShortSearch, ShortTrial, UnfinishedTrial, short_trial, trial_key
from tests.support import models
from tests.support.trials import codes, lineup, unheard
from tests.support.trouble import hangs_when_walking
from tests.support.wrong_exports import COMMANDS, scaled


@pytest.fixture
def simulated(monkeypatch):
    """The seconds of each tick of any twin."""
    seconds, tick = [], Flock.tick

    def counted(flock, which=None):
        seconds.append(len(flock.figures if which is None else which) / 50)
        tick(flock, which)

    monkeypatch.setattr(Flock, "tick", counted)
    return seconds


def test_ignoring_commands_is_only_a_warning(wrong):
    card = ShortTrial(lineup(wrong(scaled(COMMANDS, 0)))).run(unheard)
    assert (card.verdict, set(codes(card.warnings))) == ("passed", {"trial.ignores"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "words"),
    [("knees", "left_knee and right_knee are reversed"), ("shuffled", "found no correction")],
)
def test_the_cause_of_a_refusal_takes_15_simulated_seconds(walk, wrong, simulated, mistake, words):
    new, running = lineup(wrong(mistake)), lineup(walk.with_name("walk_earlier.onnx"))
    verdicts = [ShortTrial(each).run(unheard).verdict for each in (new, running)]
    assert verdicts == ["failed", "passed"]
    simulated.clear()
    assert words in ShortSearch(new, running).run(unheard)[0].message
    assert sum(simulated) <= BUDGET_S + 0.1 < 16


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "verdict"),
    [
        ("today/walk", "failed"),
        ("today/walk_untuned", "failed"),
        ("trained/walk_reluctant", "passed"),
    ],
)
def test_it_agrees_with_the_long_trial(shared, file, verdict):
    assert ShortTrial(lineup(shared / f"{file}.onnx")).run(unheard).verdict == verdict


def test_the_key_follows_the_bytes_the_tuning_and_the_neighbours(walk, stand, tmp_path):
    key = trial_key(lineup(walk))
    assert trial_key(lineup(shutil.copyfile(walk, tmp_path / "copy.onnx"))) == key
    assert trial_key(lineup(walk, kick_left=stand, tunings={"walk": SlotTuning()})) == key
    assert trial_key(lineup(stand)) != key
    assert trial_key(lineup(walk, stand=stand)) != key
    assert trial_key(lineup(walk, tunings={"walk": SlotTuning(gain=150)})) != key


@pytest.mark.slow
def test_a_hang_in_mid_trial_fails_the_file_and_holds_up_no_validation(walk, tmp_path):
    hanging, began = lineup(hangs_when_walking(walk, tmp_path / "hangs.onnx")), Event()
    with Gate(timeout_s=1) as gate, ThreadPoolExecutor() as pool:
        card = pool.submit(short_trial, gate, hanging, lambda _: began.set())
        assert began.wait(120)
        assert not gate._turn.locked()
        with pytest.raises(HarmfulPolicy, match="made no progress"):
            card.result()


def test_a_trial_that_cannot_run_has_no_verdict(tmp_path):
    entrant = lineup(path := models.linear(tmp_path / "walk.onnx"))
    path.unlink()
    with Gate() as gate, pytest.raises(UnfinishedTrial, match="no such file"):
        short_trial(gate, entrant)


def test_the_caller_of_a_trial_imports_no_mujoco():
    code = "import sys, duckboard.trial.short, duckboard.trial.batch; exit('mujoco' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
