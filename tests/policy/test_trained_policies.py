import numpy as np
import pytest

from duckboard.model.errors import PolicyFault
from duckboard.policy.network import open_network
from tests.support import models

OBSERVATIONS = np.random.default_rng(3).normal(0, 0.3, (10, 61))
DUCKS = ["duck/walk", "duck/walk_rough", "duck/stand", "duck/ground_pick"]
EXPORTS = ["exporters/rsl_rl_lstm", "exporters/tf2onnx", "exporters/torch_external"]
REFUSED = {
    "legacy_51_wide": "observation width is 51, expected 61",
    "symlink_saved_as_text": "text that names another file",
    "two_outputs": "observation width is 40, expected 61",
    "int64_actions": "observation width is 162, expected 61",
    "input_not_named_obs": "has no input named obs; its inputs are: input",
}


@pytest.mark.parametrize("name", DUCKS + EXPORTS)
def test_a_trained_policy_passes_and_equals_onnxruntime_driven_directly(gate, shared, name):
    path = shared / f"policies/{name}.onnx"
    verdict = gate.validate(path, run=True)
    assert (verdict.recurrent, verdict.synthetic) == ("lstm" in name, False)
    assert [each.code == "policy.unverified" for each in verdict.warnings] == [True] * (
        name in EXPORTS
    )
    network = open_network(verdict)
    actions = [network.step(observation).copy() for observation in OBSERVATIONS]
    np.testing.assert_array_equal(actions, models.drive_directly(path, OBSERVATIONS))


@pytest.mark.parametrize("name", REFUSED)
def test_a_real_misfit_is_refused_for_its_first_fault(gate, shared, name):
    with pytest.raises(PolicyFault, match=REFUSED[name]):
        gate.validate(shared / f"policies/refused/{name}.onnx")
