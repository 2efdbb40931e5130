import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from duckboard.bodies.twin.physics import Twin
from duckboard.policy.gate import Gate
from duckboard.slots.tuning import SlotTuning
from duckboard.trial.short import BUDGET_S, ShortSearch, ShortTrial, short_trial, trial_key
from tests.support import models
from tests.support.trials import codes, lineup, unheard
from tests.support.trouble import hangs_when_walking
from tests.support.wrong_exports import COMMANDS, scaled


@pytest.fixture
def simulated(monkeypatch):
    """The seconds of each tick of any twin."""
    seconds, tick = [], Twin.tick

    def counted(twin):
        seconds.append(twin.tick_steps * twin.step_s)
        tick(twin)

    monkeypatch.setattr(Twin, "tick", counted)
    return seconds


def test_ignoring_commands_is_only_a_warning(wrong):
    card = ShortTrial(lineup(wrong(scaled(COMMANDS, 0)))).run(unheard)
    assert (card.verdict, set(codes(card.warnings))) == ("passed", {"trial.ignores"})


@pytest.mark.parametrize(
    ("mistake", "words"),
    [("knees", "left_knee and right_knee are reversed"), ("shuffled", "normaliser")],
)
def test_a_refusal_and_its_cause_take_30_simulated_seconds(walk, wrong, simulated, mistake, words):
    new, running = lineup(wrong(mistake)), lineup(walk.with_name("walk_untuned.onnx"))
    verdicts = [ShortTrial(each).run(unheard).verdict for each in (new, running)]
    assert verdicts == ["failed", "passed"]
    assert words in ShortSearch(new, running).run(unheard)[0].message
    assert sum(simulated) <= BUDGET_S == 30


def test_the_key_follows_the_bytes_the_tuning_and_the_neighbours(walk, stand, tmp_path):
    key = trial_key(lineup(walk))
    assert trial_key(lineup(shutil.copyfile(walk, tmp_path / "copy.onnx"))) == key
    assert trial_key(lineup(walk, kick_left=stand, tunings={"walk": SlotTuning()})) == key
    assert trial_key(lineup(stand)) != key
    assert trial_key(lineup(walk, stand=stand)) != key
    assert trial_key(lineup(walk, tunings={"walk": SlotTuning(gain=150)})) != key


def test_a_hang_in_mid_trial_fails_the_file_and_holds_up_no_validation(walk, tmp_path):
    hanging, began = lineup(hangs_when_walking(walk, tmp_path / "hangs.onnx")), Event()
    with Gate(timeout_s=1) as gate, ThreadPoolExecutor() as pool:
        card = pool.submit(short_trial, gate, hanging, lambda _: began.set())
        assert began.wait(120)
        assert not gate._turn.locked()
        assert (card.result().verdict, card.result().error.code) == ("failed", "policy.harmful")
        assert "made no progress" in card.result().reasons[0].text


def test_a_trial_that_cannot_run_is_inconclusive(tmp_path):
    entrant = lineup(path := models.linear(tmp_path / "walk.onnx"))
    path.unlink()
    with Gate() as gate:
        card = short_trial(gate, entrant)
    assert (card.verdict, codes(card.reasons)) == ("inconclusive", ["policy.missing"])


def test_the_caller_of_a_trial_imports_no_mujoco():
    code = "import sys, duckboard.trial.short, duckboard.trial.batch; exit('mujoco' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
