import numpy as np
import onnx
import pytest
from msgspec.structs import replace
from onnx import helper, numpy_helper

from duckboard.trial.explain import explanation
from duckboard.trial.explain.corrections import Rarity
from duckboard.trial.explain.mistakes import all_corrections
from tests.support.trials import calm_card, codes, lineup, unheard
from tests.support.wrong_exports import MISTAKES, POSITIONS, TWIST, Mistake, scaled

CORRECTIONS = all_corrections(0.9)


@pytest.fixture
def explained(monkeypatch):
    """With only the corrections whose words begin so: a whole search takes many seconds."""

    def explain(path, *beginnings):
        some = [each for each in CORRECTIONS if each.change.startswith(beginnings)]
        monkeypatch.setattr(explanation, "all_corrections", lambda scale: some)
        entrant = lineup(path)
        card = calm_card(entrant)
        assert card.verdict == "failed"
        card = replace(card, warnings=entrant.policy.warnings)
        return explanation.explain(entrant, card, lambda tasks: [t.run(unheard) for t in tasks])

    return explain


@pytest.mark.parametrize("name", sorted(MISTAKES.keys() - {"odd_scale"}))
def test_a_correction_with_the_right_words_undoes_each_mistake(name):
    mistake, code, words = MISTAKES[name]
    random = np.random.default_rng(0)
    seen, meant = random.normal(size=61), random.normal(size=14)
    assert any(
        np.allclose(each.inputs(seen) @ mistake.before + mistake.shift, seen, atol=1e-3)
        and np.allclose(each.actions(meant @ mistake.after + mistake.offset), meant, atol=1e-3)
        for each in CORRECTIONS
        if each.code == code and words in f"if {each.change}"
    )


@pytest.mark.slow
def test_the_true_cause_comes_first_where_several_corrections_keep_it_up(wrong, explained):
    first, *_ = explained(wrong("gyro_degrees"), "the gyro is divided")
    assert first.message == "it passes if the gyro is divided by 57.3"
    assert "degrees" in first.fix


@pytest.mark.slow
def test_of_factors_that_walk_alike_the_true_one_comes_first(wrong, explained):
    first, *others = explained(wrong("strong"), "its actions are divided")
    assert first.message == "it passes if its actions are divided by 4"
    assert others


@pytest.mark.slow
def test_one_lost_command_or_sensor_is_named(wrong, explained):
    (cause,) = explained(wrong(scaled(TWIST[2:], 0)))
    assert (cause.code, "the turn (vyaw) command" in cause.message) == ("ignores_commands", True)
    causes = explained(wrong(scaled(POSITIONS, 0)))
    assert codes(causes)[:2] == ["ignores_sensors", "no_correction"]
    assert "(joint positions)" in causes[0].message


def test_constant_actions_are_named(wrong, explained):
    assert codes(explained(wrong(Mistake(after=np.zeros((14, 14)))))) == ["constant_output"]


@pytest.mark.slow
@pytest.mark.parametrize(("hearing", "code"), [(0, "ignores_commands"), (0.01, "never_learned")])
def test_a_policy_that_only_balances_may_never_have_learned_to_walk(
    wrong, explained, hearing, code
):
    (cause,) = explained(wrong(scaled(TWIST, hearing)))
    assert (cause.code, "never have learned to walk" in cause.message) == (code, True)
    assert "normaliser" not in cause.message + cause.fix


@pytest.mark.slow
def test_a_missing_normaliser_comes_last_and_only_for_a_file_that_has_none(wrong, explained):
    factors = np.random.default_rng(0).uniform(0.05, 20, 61)
    nothing, normaliser = explained(file := wrong(scaled(list(range(61)), factors)), "gravity is")
    assert (nothing.code, normaliser.code) == ("no_correction", "no_normaliser")
    assert "no cause was found" in nothing.message

    model = onnx.load(file)
    model.graph.initializer.append(numpy_helper.from_array(np.ones(61, "f"), "deviation"))
    model.graph.node[0].input[0] = "normalised"
    model.graph.node.insert(0, helper.make_node("Div", ["obs", "deviation"], ["normalised"]))
    onnx.save(model, file)
    assert codes(explained(file)) == ["no_correction"]


@pytest.mark.slow
def test_the_search_stops_at_its_bound(wrong, explained, monkeypatch):
    monkeypatch.setattr(explanation, "ROUNDS", {(Rarity.FAR_FETCHED,): 1})
    nothing, *_ = explained(wrong("gravity_up"), "")
    assert "none of the 16 corrections" in nothing.message


def test_what_a_file_declares_comes_before_any_search(wrong, explained):
    model = onnx.load(file := wrong("knees"))
    helper.set_model_props(model, {"default_joint_pos": ",".join(["0.6"] * 14)})
    onnx.save(model, file)
    assert codes(explained(file, "left_knee and right_knee")) == ["home_pose"]


@pytest.mark.slow
def test_a_narrow_clip_at_the_end_is_named_first(walk, tmp_path, explained):
    model = onnx.load(walk)
    last = model.graph.node[-1]
    output, last.output[0] = last.output[0], "unclipped"
    for name, bound in ("low", -0.05), ("high", 0.05):
        model.graph.initializer.append(numpy_helper.from_array(np.float32(bound), name))
    model.graph.node.append(helper.make_node("Clip", ["unclipped", "low", "high"], [output]))
    onnx.save(model, file := tmp_path / "clipped.onnx")
    first, *_ = explained(file)
    assert (first.code, "from -0.05 to 0.05" in first.message) == ("clipped_actions", True)
