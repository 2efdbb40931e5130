import asyncio
import threading

import numpy as np

from duckboard.agent.policies import opener
from duckboard.files import MIB
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol.params import NoParams
from tests.support import models
from tests.support.changes import ended, load
from tests.support.rig import Rig


def test_of_several_loads_for_one_slot_each_learns_its_own_end(tmp_path):
    rig = Rig(tmp_path)
    nans = models.linear(tmp_path / "nan.onnx", models.constant("w", models.WEIGHTS * np.nan))
    files = [write_synthetic(tmp_path / f"{seed}.onnx", seed=seed) for seed in (1, 2)]
    tickets = [rig.call("duckboard.load", slot="walk", path=str(file)) for file in (*files, nans)]
    first, second, third = (ended(rig, ticket).get("fault") for ticket in tickets)
    assert (first["code"], first["found"]) == ("load.replaced", str(files[1]))
    assert (second, third["code"]) == (None, "policy.step")


def test_the_load_that_would_pass_the_memory_budget_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(opener, "BUDGET", 56 * MIB)
    rig = Rig(tmp_path)
    a, b, c = (models.swollen(tmp_path / f"{name}.onnx", 20) for name in "abc")
    assert "fault" not in load(rig, "kick_left", a) | load(rig, "kick_right", b)
    assert rig.call("robot.loadPolicy", slot="roulade", path=str(c))["code"] == "policy.over_budget"
    assert "roulade" not in rig.config.read_text()
    assert "fault" not in load(rig, "roulade", a)  # which is open already
    assert "fault" not in load(rig, "kick_right", c)  # which makes its own room


def test_a_slow_reload_is_answered_early_and_its_client_still_learns_its_end(tmp_path):
    rig, go_on = Rig(tmp_path), threading.Event()
    (tmp_path / "set/roulade.onnx").unlink()
    rig.agent.worker.submit(go_on.wait, 60)
    reload, policies = (
        rig.agent.routes[f"robot.{n}"].handler for n in ("reloadPolicies", "policies")
    )

    async def client():
        assert (await reload(NoParams(), rig.connection)).to_json() == {"accepted": True}
        asked = policies(NoParams(), rig.connection)
        go_on.set()
        return await asked

    assert "roulade.onnx: no such file" in asyncio.run(client()).change_error
