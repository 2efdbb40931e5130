import numpy as np
import pytest

from duckboard.trial import explanation
from duckboard.trial.corrections import Rarity
from duckboard.trial.explanation import Search
from duckboard.trial.mistakes import all_corrections
from tests.support.trials import calm_card, codes, lineup, unheard
from tests.support.wrong_exports import MISTAKES, POSITIONS, TWIST, Mistake, scaled

CORRECTIONS = all_corrections(0.9)


def explained(path, *rarities):
    entrant = lineup(path)
    found = Search(entrant, calm_card(entrant).calm, rarities).run(unheard)
    return explanation.causes([found])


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


def test_the_true_cause_comes_first_where_several_corrections_keep_it_up(wrong):
    first, *others = explained(wrong("gyro_degrees"), Rarity.USUAL, Rarity.KNOWN)
    assert first.message == "it passes if the gyro is divided by 57.3"
    assert "degrees" in first.fix
    assert others


def test_of_factors_that_walk_alike_the_true_one_comes_first(wrong, monkeypatch):
    gyro = [each for each in CORRECTIONS if each.change.startswith("the gyro is divided")]
    monkeypatch.setattr(explanation, "all_corrections", lambda scale: gyro)
    first, *_ = explained(wrong("gyro_tenfold"), *Rarity)
    assert first.message == "it passes if the gyro is divided by 10"


def test_one_lost_command_or_sensor_is_named(wrong):
    (cause,) = explained(wrong(scaled(TWIST[2:], 0)))
    assert (cause.code, "the turn (vyaw) command" in cause.message) == ("ignores_commands", True)
    causes = explained(wrong(scaled(POSITIONS, 0)))
    assert codes(causes) == ["ignores_sensors", "no_correction"]
    assert "(joint positions)" in causes[0].message


def test_what_no_correction_mends_is_named_from_the_outputs(wrong):
    zeros = wrong(Mistake(after=np.zeros((14, 14))))
    assert codes(explained(zeros, Rarity.USUAL)) == ["constant_output"]
    assert codes(explained(wrong(scaled(TWIST, 0)), Rarity.USUAL)) == ["ignores_commands"]


def test_where_nothing_helps_it_names_the_normaliser(wrong):
    factors = np.random.default_rng(0).uniform(0.05, 20, 61)
    (cause,) = explained(wrong(scaled(list(range(61)), factors)), Rarity.USUAL)
    assert cause.code == "no_correction"
    assert "normaliser" in cause.message
