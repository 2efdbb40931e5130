"""Each row of the startup validation."""

import pytest

from duckboard import paths
from duckboard.policy.synthetic import write_synthetic
from tests.support import models
from tests.support.agent import running_agent
from tests.support.policy_sets import write_set
from tests.support.rig import Rig


def verdict(health):
    return "healthy" if health["healthy"] else "degraded" if health.get("degraded") else "unhealthy"


def test_a_legacy_walk_override_costs_its_slot_alone(shared, tmp_path):
    walk, stand = (
        shared / "policies/refused/legacy_51_wide.onnx",
        shared / "policies/duck/stand.onnx",
    )
    with running_agent(tmp_path, f'[policy]\nwalk = "{walk}"\nstand = "{stand}"\n') as agent:
        written = agent.config.stat()
        slots = agent.settle()
        assert (slots["stand"]["path"], slots["stand"]["overridden"]) == (str(stand), True)
        assert slots["walk"]["path"] == str(agent.policy_dir / "velstand.onnx")
        assert (slots["walk"]["overridden"], slots["walk"]["origin"]) == (False, "official")
        status = agent.cli("status")
        assert (status.returncode, status.stdout.partition(":")[0]) == (1, "degraded")
        assert "observation width is 51, expected 61" in status.stdout
        assert f'walk = "{walk}"' in agent.config.read_text()
        assert agent.config.stat().st_mtime_ns == written.st_mtime_ns


def test_an_override_that_fails_only_when_it_runs_falls_back_too(tmp_path):
    nans = models.linear(tmp_path / "nan.onnx", models.constant("w", models.WEIGHTS * float("nan")))
    rig = Rig(tmp_path, f'[policy]\nsitstand = "{nans}"')
    assert verdict(rig.health()) == "degraded"
    assert "non-finite" in rig.slots()["sitstand"]["error"]
    assert rig.slots()["sitstand"]["path"].endswith("alpha_sitstand.onnx")


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ('name = "bow"\nduration = 1', "bow.onnx: no such file"),
        ('name = "bow"\npath = "roulade.onnx"', "has no duration"),
        ('name = "sit_toggle"\nduration = 1', "cannot be named 'sit_toggle'"),
    ],
)
def test_a_bad_skill_costs_that_skill(tmp_path, entry, why):
    rig = Rig(tmp_path, f"[[policy.skill]]\n{entry}")
    assert verdict(rig.health()) == "degraded"
    assert why in rig.health()["reason"]
    assert rig.call("robot.policies")["skills"] == ["kick_left", "kick_right", "roulade"]


def test_a_bad_replacement_of_a_stock_skill_falls_back_with_its_timing(tmp_path):
    rig = Rig(tmp_path, '[[policy.skill]]\nname = "roulade"\nduration = 9\npath = "/gone.onnx"')
    assert rig.call("robot.skills")["skills"][-1]["duration"] == 1
    assert "/gone.onnx" in rig.slots()["roulade"]["error"]


def test_walk_cannot_be_turned_off(tmp_path):
    rig = Rig(tmp_path, '[policy]\nwalk = "NONE"')
    assert verdict(rig.health()) == "degraded"
    assert rig.slots()["walk"]["path"].endswith("velstand.onnx")
    assert 'cannot be "none"' in rig.slots()["walk"]["error"]


@pytest.mark.slow
def test_a_broken_runtime_keeps_every_override_and_blames_no_file(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/onnxruntime.py").write_text("import os\nos.kill(os.getpid(), 4)")
    config, env = '[policy]\nwalk = "/mine.onnx"\n', {"PYTHONPATH": str(tmp_path / "site")}
    with running_agent(tmp_path, config, env=env) as agent:
        walk, health = agent.settle()["walk"], agent.call("robot.health")
        assert (walk["path"], walk["overridden"], walk["error"]) == ("/mine.onnx", True, None)
        assert verdict(health) == "unhealthy"
        assert "SIGILL" in health["reason"]
        assert agent.label() == "held"
        assert agent.cli("load", "stand", agent.policy_dir / "roller.onnx").returncode == 3


def test_a_broken_default_is_unhealthy_and_holds_until_it_is_overridden(tmp_path):
    (write_set(tmp_path / "set") / "alpha_sitstand.onnx").write_text("<html>")
    rig = Rig(tmp_path)
    assert verdict(rig.health()) == "unhealthy"
    assert "the policy set is broken: sitstand" in rig.health()["reason"]
    assert "only hold" in rig.call("robot.enable", on=True)["reason"]
    assert rig.labels(110)[-1] == "held"
    rig.call("robot.loadPolicy", slot="sitstand", path="none")
    assert rig.labels(2)[-1] == "walk"
    assert verdict(rig.health()) == "healthy"


def test_with_policies_disabled_nothing_is_opened_and_all_is_healthy(tmp_path):
    (tmp_path / "set").mkdir()
    rig = Rig(tmp_path, '[policy]\nenabled = false\nwalk = "/gone.onnx"')
    assert verdict(rig.health()) == "healthy"
    assert rig.call("robot.policies")["enabled"] is False
    assert "disabled" in rig.call("robot.subscribe")["unavailable"]
    assert "disabled" in rig.call("robot.loadPolicy")["reason"]


def test_roller_mode_has_its_own_defaults(tmp_path):
    files = Rig(tmp_path, '[policy]\nmode = "roller"').call("robot.subscribe")
    assert (files["walk"], files["ground_pick"]) == ("roller.onnx", "roller_crouch.onnx")


@pytest.fixture
def layers(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "BASE_CONFIG", tmp_path / "base.toml")
    monkeypatch.setattr(paths, "UPPER_CONFIG", tmp_path / "upper.toml")
    return paths.BASE_CONFIG, paths.UPPER_CONFIG


def test_an_invalid_upper_file_degrades_and_is_not_overwritten(tmp_path, layers):
    layers[1].write_text("[policy")
    rig = Rig(tmp_path, layered=True)
    assert verdict(rig.health()) == "degraded"
    assert not rig.call("robot.loadPolicy", slot="roulade", path="none")["accepted"]
    assert layers[1].read_text() == "[policy"


def test_writes_go_to_the_upper_file_and_a_reset_uncovers_the_base(tmp_path, layers):
    factory, mine = (write_synthetic(tmp_path / f"{seed}.onnx", seed=seed) for seed in (1, 2))
    layers[0].write_text(f'[policy]\nwalk = "{factory}"')
    rig = Rig(tmp_path, layered=True)
    rig.call("robot.loadPolicy", slot="walk", path=str(mine))
    assert str(mine) in layers[1].read_text()
    rig.call("robot.loadPolicy", slot="walk")
    rig.tick()
    assert rig.slots()["walk"]["path"] == str(factory)
    assert "never written" in rig.call("robot.loadPolicy", slot="walk")["reason"]
    assert layers[0].read_text() == f'[policy]\nwalk = "{factory}"'
