import json

import pytest
from onnx import TensorProto

from duckboard.model.errors import ContractFault, OpenFault, ShapeFault
from duckboard.model.manifest import ManifestFault
from duckboard.model.metadata import HOME, JOINT_ORDER
from duckboard.policy.network import open_network, standing_observation
from duckboard.policy.synthetic import write_synthetic
from duckboard.robot import HOME_POSE, JOINT_NAMES
from tests.support import models
from tests.support.models import ACTIONS, OBS, constant, node, port

STATE = [1, 1, 8]


def lstm_ports(shape=STATE, **changed):
    h_in, c_in, h_out, c_out = (
        changed.get(name, port(name, shape)) for name in ("h_in", "c_in", "h_out", "c_out")
    )
    return [OBS, h_in, c_in], [ACTIONS, h_out, c_out]


REFUSED = {
    "no input named obs; its inputs are: input": ([port("input", [1, 61])], [ACTIONS]),
    "observation width is 62, expected 61": ([port("obs", [1, 62])], [ACTIONS]),
    "observation width is dynamic, expected 61": ([port("obs", [1, "n"])], [ACTIONS]),
    "observation batch is 4096, expected 1 or dynamic": ([port("obs", [4096, 61])], [ACTIONS]),
    "observation shape is [61], expected [1 or dynamic, 61]": ([port("obs", [61])], [ACTIONS]),
    "observation type is double": ([port("obs", [1, 61], TensorProto.DOUBLE)], [ACTIONS]),
    "action width is 15, expected 14": ([OBS], [port("actions", [1, 15])]),
    "action type is int64": ([OBS], [port("actions", [1, 14], TensorProto.INT64)]),
    "has (1, 2) input and output tensors (obs -> actions, std), expected obs -> one output "
    "(feed-forward), or obs, h_in, c_in -> actions, h_out, c_out (LSTM)": (
        [OBS],
        [ACTIONS, port("std", [1, 14])],
    ),
    "a GRU with no c_in and c_out": ([OBS, port("h_in", STATE)], [ACTIONS, port("h_out", STATE)]),
    "(obs, h0, c_in -> actions, h_out, c_out)": lstm_ports(h_in=port("h0", STATE)),
    "state c_in is [1, 1, 9], expected [1, 1, 8]": lstm_ports(c_in=port("c_in", [1, 1, 9])),
    "state h_in is [1, 1, dynamic]": lstm_ports([1, 1, "hidden"]),
    "state h_in is [1, 2, 8]": lstm_ports([1, 2, 8]),
    "state h_in is [1, 1, 0]": lstm_ports([1, 1, 0]),
    "state h_in is [1, 8]": lstm_ports([1, 8]),
    "state h_in has 1,048,577 elements": lstm_ports([1, 1, 2**20 + 1]),
    "state c_out type is double": lstm_ports(c_out=port("c_out", STATE, TensorProto.DOUBLE)),
}


@pytest.mark.parametrize("message", REFUSED, ids=lambda message: message[:40])
def test_another_contract_is_refused_with_what_was_found(gate, model, message):
    with pytest.raises(ContractFault) as caught:
        gate.validate(models.with_ports(model, *REFUSED[message]))
    assert message in caught.value.message
    assert (caught.value.path, caught.value.exit_code) == (model, 1)


def test_the_previous_generation_is_told_to_retrain(gate, model):
    with pytest.raises(ShapeFault, match="observation width is 51, expected 61") as caught:
        gate.validate(write_synthetic(model, observation_width=51))
    assert (caught.value.expected, caught.value.found) == ("61", "51")
    assert "retrain" in caught.value.fix


def test_a_dynamic_batch_and_any_output_name_are_accepted(gate, model):
    ports = [port("obs", ["batch", 61])], [port("mu", [None, 14])]
    models.save(
        model, [node("MatMul", ["obs", "w"], ["mu"])], *ports, [constant("w", models.WEIGHTS)]
    )
    actions = open_network(gate.validate(model)).step(standing_observation())
    assert actions.tolist() == (-models.WEIGHTS[5]).tolist()


def test_the_largest_state_is_accepted(gate, model):
    assert gate.validate(models.with_ports(model, *lstm_ports([2, "batch", 2**19]))).recurrent


def test_an_unknown_operator_is_named(gate, model):
    with pytest.raises(OpenFault, match="Waddle"):
        gate.validate(models.save(model, [node("Waddle", ["obs"], ["actions"])]))


def test_a_manifests_wrong_claim_is_refused_before_opening(gate, model):
    models.save(model, [node("Waddle", ["obs"], ["actions"])])
    (model.parent / "manifest.json").write_text(json.dumps({"obs_len": 51}))
    with pytest.raises(ManifestFault, match="obs_len is 51, expected 61"):
        gate.validate(model)


def test_only_a_marked_model_is_synthetic(gate, model):
    assert gate.validate(write_synthetic(model)).synthetic
    assert not gate.validate(write_synthetic(model, marked=False)).synthetic


def metadata(names=JOINT_ORDER, home=HOME):
    return {"joint_names": ",".join(names), "default_joint_pos": ",".join(f"{a:.3f}" for a in home)}


@pytest.mark.parametrize(
    "given",
    [
        metadata(),
        metadata(JOINT_NAMES, HOME_POSE),
        {"joint_names": json.dumps(JOINT_ORDER), "default_joint_pos": str(list(HOME))},
    ],
)
def test_matching_metadata_gives_no_warning(gate, model, given):
    assert gate.validate(models.linear(model, metadata=given)).warnings == ()


@pytest.mark.parametrize(
    ("given", "difference", "warning"),
    [
        (metadata(JOINT_ORDER[::-1]), "joint 0 is right_ankle, expected left_hip_yaw", "order"),
        (metadata(JOINT_ORDER[:-1]), "joint 13 is missing, expected right_ankle", "order"),
        (metadata(home=[0] * 14), None, "left_hip_roll is 0.000 rad, expected -0.087"),
        (metadata(home=[float("nan")] * 14), None, "left_hip_yaw is nan rad"),
        ({}, None, "joint order and home pose not verified"),
    ],
)
def test_another_joint_order_or_home_pose_is_a_warning(gate, model, given, difference, warning):
    verdict = gate.validate(models.linear(model, metadata=given))
    assert verdict.joint_order_difference == difference
    (text,) = map(str, verdict.warnings)
    assert warning in text
    assert (difference or "") in text


def test_an_lstm_without_state_ports_is_a_warning(gate, model):
    nodes = [
        node("Unsqueeze", ["obs", "axis"], ["sequence"]),
        node("LSTM", ["sequence", "w", "r"], ["", "h"], hidden_size=14),
        node("Squeeze", ["h", "axis"], ["actions"]),
    ]
    weights = [constant("w", [[[0] * 61] * 56]), constant("r", [[[0] * 14] * 56])]
    models.save(
        model, nodes, tensors=[*weights, constant("axis", [0], "int64")], metadata=metadata()
    )
    (warning,) = map(str, gate.validate(model).warnings)
    assert "its LSTM has no state ports, so it forgets" in warning
