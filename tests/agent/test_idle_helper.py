"""The gate's helper gives its memory back once nothing is likely to need it."""

import time
from types import SimpleNamespace

import psutil
import pytest

from duckboard.agent.policies.probation import PROBATION_S
from duckboard.agent.policies.upkeep import HELPER_IDLE_S
from duckboard.policy import gate
from duckboard.policy.synthetic import write_synthetic
from tests.support import rig as rig_module
from tests.support.changes import change, load, upkeep
from tests.support.rig import Rig


@pytest.fixture
def helpers_after(monkeypatch):
    """Lets that many seconds pass for a gate of the test's own, and counts its processes."""
    clock = SimpleNamespace(monotonic=lambda: clock.now, now=time.monotonic())
    monkeypatch.setattr(gate, "time", clock)
    others = set(psutil.Process().children())

    def count(rig, seconds):
        clock.now += seconds
        for _ in range(3):  # tidying and saving come first
            upkeep(rig)
        return len(set(psutil.Process().children()) - others)

    with gate.Gate(timeout_s=60) as own:
        own.prepare()
        monkeypatch.setattr(rig_module, "shared_gate", lambda: own)
        yield count


@pytest.mark.slow
def test_it_ends_when_idle_and_the_next_change_starts_another(tmp_path, helpers_after):
    rig = Rig(tmp_path)
    assert helpers_after(rig, HELPER_IDLE_S - 1) == 1
    assert "fault" not in load(rig, "roulade", write_synthetic(tmp_path / "a.onnx", seed=4))
    assert "fault" not in change(rig, "duckboard.undo", slot="roulade")
    assert helpers_after(rig, HELPER_IDLE_S - 1) == 1
    assert helpers_after(rig, 2) == 0

    assert "fault" not in load(rig, "kick_left", write_synthetic(tmp_path / "new.onnx", seed=3))
    assert rig.slots()["kick_left"]["path"].endswith("new.onnx")
    assert helpers_after(rig, 0) == 1


def test_it_ends_where_policies_are_off(tmp_path, helpers_after):
    rig = Rig(tmp_path, "[policy]\nenabled = false")
    assert (helpers_after(rig, 0), helpers_after(rig, HELPER_IDLE_S + 1)) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("undone", [True, False])
def test_it_stays_for_as_long_as_a_policy_is_on_probation(tmp_path, helpers_after, undone):
    rig = Rig(tmp_path)
    assert "fault" not in load(rig, "walk", write_synthetic(tmp_path / "new.onnx", seed=3))
    assert helpers_after(rig, 10 * HELPER_IDLE_S) == 1
    if undone:
        assert "fault" not in change(rig, "duckboard.undo", slot="walk")
    else:
        rig.enable()
        rig.labels((PROBATION_S + 2) * rig.loop.hz, vx=0.2)
    assert helpers_after(rig, HELPER_IDLE_S + 1) == 0


def test_a_start_on_known_files_has_it_only_for_a_probation(tmp_path, helpers_after):
    Rig(tmp_path).agent.manager.opener.gate.stop_helper()
    rig = Rig(tmp_path, None)
    assert helpers_after(rig, 0) == 0
    assert "fault" not in load(rig, "walk", write_synthetic(tmp_path / "new.onnx", seed=3))
    rig.agent.manager.opener.gate.stop_helper()
    assert helpers_after(Rig(tmp_path, None), 0) == 1
