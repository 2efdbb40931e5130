import numpy as np
import pytest
from msgspec.structs import replace

from duckboard.bodies.twin.figures import JOINTS, Figures
from duckboard.config.settings import Settings
from duckboard.errors import Notice
from duckboard.policy.practice import write_practice
from duckboard.slots.tuning import SlotTuning
from duckboard.trial import judging
from duckboard.trial.results import FELL, Outing, Run
from duckboard.trial.run import scripts
from duckboard.trial.run.runner import Runner
from duckboard.trial.run.scenarios import GETTING_UP, WALK, calm_course
from duckboard.trial.scores import estimates
from duckboard.trial.scoring import FullTrial, varied_bodies
from tests.support import models
from tests.support.trials import calm_card, codes, lineup, unheard
from tests.support.wrong_exports import TWIST, action_scale, scaled


def reaching(**shares):
    scenarios = {s.name.replace(" ", "_"): s for s in WALK}
    asked = {name: scenarios[name].twist for name in shares}
    return [
        Run(scenarios[n].name, "", 1, None, asked[n], tuple(np.multiply(asked[n], share)))
        for n, share in shares.items()
    ]


def test_a_sound_gait_passes_with_the_speeds_that_it_reaches(walk):
    card = calm_card(lineup(walk))
    assert (card.verdict, card.reasons, card.warnings) == ("passed", (), ())
    scores = estimates(card)
    assert scores["forward"].value == pytest.approx(0.17, abs=0.02)
    assert scores["turn_left"].value == pytest.approx(0.92, abs=0.1)
    assert all(abs(run.reached[0]) < 0.03 for run in card.calm if run.scenario == "stop")


@pytest.mark.slow
def test_a_gait_with_dead_zones_passes_and_its_starting_speeds_are_said(walk):
    card = FullTrial(lineup(walk.with_name("walk_reluctant.onnx")), bodies=0).run(unheard)
    scores = estimates(card)
    assert card.verdict == "passed"
    assert scores["back"].value == pytest.approx(0, abs=0.01)
    starts = scores["start_forward"].value, scores["start_back"].value
    assert starts == pytest.approx((0.24, 0.32), abs=0.021)
    assert any("back from 0.3" in warning.text for warning in card.warnings)
    assert card.gets_up == ()


@pytest.mark.slow
def test_a_clear_drift_is_a_warning(walk):
    card = calm_card(lineup(walk.with_name("walk_veering.onnx")))
    assert (card.verdict, codes(card.warnings)) == ("passed", ["trial.drifts"])
    assert "turns left" in card.warnings[0].text


@pytest.mark.slow
def test_a_gait_that_balances_only_an_ideal_body_fails(shared):
    card = calm_card(lineup(shared / "today/walk.onnx"))
    assert (card.verdict, set(codes(card.reasons))) == ("failed", {FELL})


def test_one_fall_in_three_outings_is_a_warning_and_two_fail(walk):
    sound = Outing(tuple(reaching(forward=0.6)))
    fallen = Outing((replace(sound.runs[0], mishap=Notice(FELL, "it fell"), reached=None),))
    once = judging.judge(lineup(walk), [fallen, sound, sound])
    assert (once.verdict, codes(once.warnings)) == ("passed", [FELL])
    assert judging.judge(lineup(walk), [fallen, sound, fallen]).verdict == "failed"


def test_standing_still_fails_only_at_the_most_that_training_asks():
    assert not judging.disobedience(reaching(back=0, full_back=0.4))
    assert not judging.disobedience(reaching(back=0))
    assert codes(judging.disobedience(reaching(back=0, full_back=0))) == ["trial.ignores"]
    assert codes(judging.disobedience(reaching(back=-0.5))) == ["trial.reverses"]


@pytest.mark.slow
def test_one_robots_figures_decide_the_verdict_and_stay_in_its_varied_bodies(walk):
    late = Figures(delay_ms=70).with_joint("left_knee", strength=0.9)
    assert calm_card(lineup(walk, figures=late)).verdict == "failed"
    bodies = [body.figures for body in varied_bodies(3, 0, late)]
    assert {(each.delay_ms, each.joint("left_knee").strength) for each in bodies} == {(70, 0.9)}
    assert len({each.floor_friction for each in bodies}) == 3


def test_a_body_that_rights_itself_has_got_up(tmp_path):
    arm = '<body><joint name="{}"/><geom size=".001" contype="0" conaffinity="0"/></body>'
    (model := tmp_path / "toy.xml").write_text(
        '<mujoco><worldbody><body><joint type="free" damping=".002"/><geom size=".05"/>'
        '<inertial pos="0 0 -.03" mass="1" diaginertia=".001 .001 .001"/>'
        f"{''.join(map(arm.format, JOINTS))}</body></worldbody></mujoco>"
    )
    entrant = lineup(write_practice(tmp_path / "still.onnx", action_factors=0))
    for file, rises in (model, True), (None, False):
        runner = Runner(replace(entrant, robot_model=file), unheard)
        tries = (scripts.stays_up((each,), runner.usual()) for each in GETTING_UP)
        assert runner.play(tries) == [rises, rises]


@pytest.mark.slow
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
    always_left = reaching(forward=0.6, back=0.6, turn_left=0.95, turn_right=-0.7)
    assert codes(judging.disobedience(always_left)) == ["trial.reverses"]


def test_only_both_sides_reversed_is_a_failure():
    assert not judging.disobedience(reaching(left=0.9, right=-0.3))
    assert codes(judging.disobedience(reaching(left=-0.4, right=-0.3))) == ["trial.reverses"] * 2


@pytest.mark.slow
def test_standing_still_within_lowered_limits_proves_nothing(stand):
    ours = Settings().duckboard
    guards = replace(ours.guards, max_vx=0.35, max_vyaw=0.9)
    card = calm_card(lineup(stand, settings=Settings(duckboard=replace(ours, guards=guards))))
    assert (card.verdict, codes(card.reasons)) == ("inconclusive", ["trial.limited"])


@pytest.mark.slow
def test_a_policy_is_tried_with_its_own_tuning(wrong):
    weak, tunings = wrong(action_scale(0.25)), {"walk": SlotTuning(action_scale=3.6)}
    assert calm_card(lineup(weak, tunings=tunings)).verdict == "passed"


@pytest.mark.slow
def test_a_speed_that_the_config_forbids_is_not_asked_for(walk):
    ours = Settings().duckboard
    settings = Settings(duckboard=replace(ours, guards=replace(ours.guards, max_vyaw=0)))
    assert calm_card(lineup(walk, settings=settings)).verdict == "passed"


@pytest.mark.slow
def test_a_seed_repeats_a_trial_and_never_changes_the_calm_runs(stand):
    entrant = lineup(stand, "stand")
    first, again, other = (FullTrial(entrant, 1, seed).run(unheard) for seed in (1, 1, 2))
    assert first == again
    assert (other.verdict, other.calm) == ("passed", first.calm)
    assert other.varied != first.varied
    assert 0.1 <= first.varied[0].limits.largest_push < 1
    assert 30 <= first.varied[0].limits.largest_delay < 100


@pytest.mark.slow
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
    settings = Settings(policy=replace(Settings().policy, mode="roller"))
    entrant = lineup(models.linear(tmp_path / "roller.onnx"), settings=settings)
    assert judging.obstacle(entrant, calm_course(entrant)).code == "trial.rollers"
