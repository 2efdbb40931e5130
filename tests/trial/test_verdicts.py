from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from duckboard.config.settings import Settings
from duckboard.slots.tuning import SlotTuning
from duckboard.trial import judging
from duckboard.trial.results import Run
from duckboard.trial.runner import Runner
from duckboard.trial.scenarios import BACK, FORWARD, TURN_LEFT, TURN_RIGHT, calm_course
from duckboard.trial.scoring import FullTrial
from tests.support import models
from tests.support.trials import calm_card, codes, lineup, unheard
from tests.support.wrong_exports import TWIST, action_scale, scaled


def reaching(**shares):
    scenarios = {s.name.replace(" ", "_"): s for s in (FORWARD, BACK, TURN_LEFT, TURN_RIGHT)}
    asked = {name: scenarios[name].twist for name in shares}
    return [
        Run(scenarios[n].name, "", 1, None, asked[n], tuple(np.multiply(asked[n], share)), 0, 0, 0)
        for n, share in shares.items()
    ]


def test_a_sound_gait_passes_with_the_speeds_that_it_reaches(walk):
    card = calm_card(lineup(walk))
    assert (card.verdict, card.reasons, card.warnings) == ("passed", (), ())
    reached = {run.scenario: run.reached for run in card.calm}
    assert reached["forward"][0] == pytest.approx(0.18, abs=0.03)
    assert reached["turn left"][2] == pytest.approx(0.74, abs=0.1)
    assert abs(reached["stop"][0]) < 0.03


@pytest.mark.parametrize(
    ("mistake", "code"),
    [
        ("knees", "trial.fell"),
        ("gyro_degrees", "trial.runaway"),
        ("clockwise", "trial.reverses"),
        (scaled(TWIST, 0), "trial.ignores"),
    ],
)
def test_a_wrong_export_fails_and_says_how(wrong, mistake, code):
    card = calm_card(lineup(wrong(mistake)))
    assert (card.verdict, set(codes(card.reasons))) == ("failed", {code})


def test_loose_tracking_and_a_veer_are_no_failure():
    assert not judging.disobedience(reaching(forward=0.15, back=2, turn_left=0.9, turn_right=0))
    always_left = reaching(forward=0.6, back=0.6, turn_left=0.7, turn_right=-0.7)
    assert codes(judging.disobedience(always_left)) == ["trial.reverses"]


def test_a_policy_is_tried_with_its_own_tuning(wrong):
    weak, tunings = wrong(action_scale(0.25)), {"walk": SlotTuning(action_scale=3.6)}
    assert calm_card(lineup(weak, tunings=tunings)).verdict == "passed"


def test_a_speed_that_the_config_forbids_is_not_asked_for(walk):
    ours = Settings().duckboard
    settings = Settings(
        duckboard=structs.replace(ours, guards=structs.replace(ours.guards, max_vyaw=0))
    )
    assert calm_card(lineup(walk, settings=settings)).verdict == "passed"


def test_a_seed_repeats_a_trial_and_never_changes_the_calm_runs(stand):
    entrant = lineup(stand, "stand")
    first, again, other = (FullTrial(entrant, seed).run(unheard) for seed in (1, 1, 2))
    assert first == again
    assert (other.verdict, other.calm) == ("passed", first.calm)
    assert other.varied != first.varied
    assert 0.2 <= first.largest_push < 1


@pytest.mark.parametrize("slot", ["kick_left", "ground_pick", "sitstand"])
@pytest.mark.parametrize("with_walk", [True, False])
def test_a_move_must_end_upright(walk, stand, wrong, slot, with_walk):
    others = {"walk": walk} if with_walk else {}
    card = calm_card(lineup(stand, slot, **others))
    assert card.verdict == "passed"
    assert ("trial.alone" in codes(card.warnings)) != with_walk
    assert calm_card(lineup(wrong("gravity_up", stand), slot, **others)).verdict == "failed"


def test_a_move_is_not_blamed_for_a_walk_that_cannot_stand(stand, wrong):
    card = calm_card(lineup(stand, "kick_left", walk=wrong("knees")))
    assert (card.verdict, codes(card.reasons)) == ("inconclusive", ["trial.no_balance"])


def test_a_model_with_other_zeros_or_signs_is_warned_of(shared, stand, tmp_path):
    def warned(model):
        runner = Runner(replace(lineup(stand, "stand"), robot_model=model), unheard)
        return "".join(map(str, runner.model_warnings()))

    today, turned = shared / "sim/microduck.xml", tmp_path / "turned.xml"
    knee = '<joint name="left_knee"'
    turned.write_text(today.read_text().replace(knee, f'{knee} axis="0 0 -1"'))
    assert warned(today) == ""
    assert "not the robot at left_knee (" in warned(turned)
    assert "zeros and signs" in warned(shared / "sim/duck.xml")


def test_rollers_are_not_judged(tmp_path):
    settings = Settings(policy=structs.replace(Settings().policy, mode="roller"))
    entrant = lineup(models.linear(tmp_path / "roller.onnx"), settings=settings)
    assert judging.obstacle(entrant, calm_course(entrant)).code == "trial.rollers"
