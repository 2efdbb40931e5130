import time
import warnings

import numpy as np
import onnxruntime
import pytest

from duckboard.model.errors import ChangedPolicy, StepFault
from duckboard.model.file import read_model
from duckboard.policy.network import Network, open_network, standing_observation
from duckboard.policy.runtime import SessionTuning, open_session
from duckboard.policy.synthetic import write_synthetic
from duckboard.robot import OBSERVATION_BLOCKS
from tests.support import models
from tests.support.models import constant, node

STANDING = standing_observation()
OBSERVATIONS = np.random.default_rng(1).normal(size=(20, 61))


def test_a_session_has_one_thread_level3_and_the_cpu(model):
    session = open_session(read_model(write_synthetic(model)))
    options = session.get_session_options()
    assert (options.intra_op_num_threads, int(options.graph_optimization_level)) == (1, 3)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert not options.enable_cpu_mem_arena


def test_a_benchmark_can_choose_other_options(model):
    session = open_session(
        read_model(write_synthetic(model)), SessionTuning(threads=2, level="all")
    )
    options = session.get_session_options()
    assert options.intra_op_num_threads == 2
    assert options.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL


@pytest.mark.parametrize("recurrent", [False, True])
def test_steps_equal_onnxruntime_driven_directly(gate, model, recurrent):
    network = open_network(gate.validate(write_synthetic(model, recurrent=recurrent)))
    assert (network.recurrent, network.state.size) == (recurrent, 64 * recurrent)
    actions = [network.step(observation).copy() for observation in OBSERVATIONS]
    np.testing.assert_array_equal(actions, models.drive_directly(model, OBSERVATIONS))
    assert network.step(STANDING) is network.step(STANDING)


def test_state_is_h_then_c_starts_at_zero_and_can_be_restored(gate, model):
    network = open_network(gate.validate(models.counter(model, c_step=10)))
    assert [network.step(STANDING)[0] for _ in range(3)] == [0, 1, 2]
    assert network.state.tolist() == [3] * 14 + [30] * 14
    network.state[:] = 7
    assert network.step(STANDING)[0] == 7
    network.reset()
    assert network.step(STANDING)[0] == 0


def test_an_output_that_is_a_constant_still_arrives(gate, model):
    models.save(model, [node("Neg", ["ones"], ["actions"])], tensors=[constant("ones", [[1] * 14])])
    assert open_network(gate.validate(model)).step(STANDING).tolist() == [-1] * 14


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e300])
def test_a_non_finite_observation_names_its_block_and_zeroes_the_state(gate, model, bad):
    network = open_network(gate.validate(models.counter(model)))  # which ignores its observation
    for block, span in OBSERVATION_BLOCKS.items():
        observation = np.zeros(61)
        network.step(observation)
        observation[span.stop - 1] = bad
        with (
            warnings.catch_warnings(action="error"),
            pytest.raises(StepFault, match=f"its {block} block: .* at index {span.stop - 1}"),
        ):
            network.step(observation)
        assert not network.state.any()


def test_huge_but_finite_values_are_no_fault(gate, model):
    network = open_network(gate.validate(models.counter(model)))
    with warnings.catch_warnings(action="error"):
        assert network.step(np.full(61, 3e38, np.float32))[0] == 0


def test_neither_state_is_committed_unless_both_are_finite(model):
    read = read_model(models.counter(model, c_step=2e38))
    network = Network(read, open_session(read))
    actions = network.step(STANDING)
    with pytest.raises(StepFault, match="non-finite state"):
        network.step(STANDING)
    assert not network.state.any()
    assert not actions.any()


def test_non_finite_actions_pass_the_plain_check_and_fail_the_warm_up(gate, model):
    verdict = gate.validate(models.linear(model, constant("w", models.WEIGHTS * np.nan)))
    with pytest.raises(StepFault, match="non-finite actions"):
        gate.validate(model, run=True)
    with pytest.raises(StepFault, match="non-finite actions"):
        open_network(verdict)


def test_a_model_that_fails_when_it_runs_is_refused(gate, model):
    models.with_ports(model, [models.OBS], [models.ACTIONS])
    with pytest.raises(StepFault, match="fails when it runs"):
        gate.validate(model, run=True)


def test_a_file_that_changed_after_the_gate_is_not_opened(gate, model):
    verdict = gate.validate(write_synthetic(model))
    write_synthetic(model, seed=1)
    with pytest.raises(ChangedPolicy):
        open_network(verdict)


def test_a_slow_step_is_a_warning_with_both_figures(gate, model):
    verdict = gate.validate(models.looping(model, turns=60_000), run=True)
    for notices in (verdict.warnings, open_network(verdict).warnings):
        assert " ms on this machine, too slow for the 20 ms tick" in notices[-1].text


def test_waiting_for_the_cpu_is_not_a_slow_step(gate, model, monkeypatch):
    step = Network.step
    monkeypatch.setattr(Network, "step", lambda *args: time.sleep(0.025) or step(*args))
    assert open_network(gate.validate(write_synthetic(model))).warnings == ()


def test_a_closed_network_cannot_step(gate, model):
    network = open_network(gate.validate(write_synthetic(model)))
    network.close()
    with pytest.raises(StepFault):
        network.step(STANDING)
