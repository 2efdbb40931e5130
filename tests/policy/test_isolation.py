import platform
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from duckboard.model.errors import HarmfulPolicy, ShapeFault
from duckboard.model.file import read_model
from duckboard.policy.gate import Gate
from duckboard.policy.synthetic import write_synthetic
from duckboard.policy.versions import RuntimeFault
from tests.support import models
from tests.support.waiting import wait_for

FOREVER = 2**62
WITHOUT_RLIMITS = "import sys; sys.modules['resource'] = None"


def helper_of(gate):
    gate.runtime()
    return psutil.Process(gate._helper._process.pid)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def good(tmp_path):
    return write_synthetic(tmp_path / "good.onnx")


def test_a_hang_costs_only_the_throwaway_child(model):
    with Gate(timeout_s=0.5) as gate:
        helper = helper_of(gate)
        with pytest.raises(HarmfulPolicy, match="no answer in"):
            gate.validate(models.hangs_when_opened(model))
        with pytest.raises(HarmfulPolicy, match="no answer in"):
            gate.validate(models.looping(model, FOREVER), run=True)
        assert helper_of(gate) == helper
        assert helper.children() == []


def test_a_machine_that_is_slow_on_every_model_blames_no_file(good, at_startup):
    at_startup("import os, time; os.register_at_fork(after_in_child=lambda: time.sleep(0.5))")
    with Gate(timeout_s=0.2) as gate:
        verdict = gate.validate(good)
    assert (verdict.path, verdict.late) == (good, True)


def test_a_plain_check_runs_no_inference(gate, model):
    assert gate.validate(models.looping(model, FOREVER)).digest


def test_a_crash_is_named_and_blamed_on_the_file(gate, model, good):
    helper = helper_of(gate)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(gate.validate, models.hangs_when_opened(model))
        wait_for(helper.children)[0].send_signal(signal.SIGABRT)
        with pytest.raises(HarmfulPolicy, match="died of SIGABRT on this file"):
            answer.result()
    if platform.machine() == "x86_64":  # ARM divides without a trap
        with pytest.raises(HarmfulPolicy, match="died of SIGFPE on this file"):
            gate.validate(models.crashes_when_opened(model))
    assert gate.validate(good).digest
    assert helper_of(gate) == helper


def test_bloat_is_refused(gate, model):
    with pytest.raises(HarmfulPolicy, match="memory"):
        gate.validate(models.bloats_when_opened(model))


@pytest.mark.slow
def test_bloat_is_refused_where_the_system_sets_no_limit(model, at_startup):
    at_startup(WITHOUT_RLIMITS)
    with Gate(120) as gate, pytest.raises(HarmfulPolicy, match="over 384 MiB of memory"):
        gate.validate(models.bloats_when_opened(model))


@pytest.mark.slow
def test_without_fork_each_file_gets_a_new_process(model, good, at_startup):
    at_startup(f"{WITHOUT_RLIMITS}; import os, signal; del os.fork, signal.alarm")
    with Gate(120, fork=False) as gate:
        assert gate.validate(good, run=True).digest == read_model(good).digest
        with pytest.raises(ShapeFault):
            gate.validate(write_synthetic(model, observation_width=51))
    with Gate(0.5, fork=False) as gate:
        helper = helper_of(gate)
        with pytest.raises(HarmfulPolicy, match="no answer"):
            gate.validate(models.hangs_when_opened(model))
        assert has_ended(helper)


def test_the_helper_is_single_threaded_and_ignores_ctrl_c(gate, good):
    helper = helper_of(gate)
    helper.send_signal(signal.SIGINT)
    gate.validate(good)
    assert helper_of(gate) == helper
    assert helper.num_threads() == 1


@pytest.mark.slow
def test_a_dead_helper_is_replaced_and_no_file_is_blamed(gate, good):
    helper = helper_of(gate)
    helper.suspend()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(gate.validate, good)
        wait_for(gate._turn.locked)
        helper.kill()
        assert answer.result().path == good
    assert helper_of(gate) != helper


def test_threads_each_get_their_own_verdict(gate, tmp_path):
    paths = [write_synthetic(tmp_path / f"{seed}.onnx", seed=seed) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        digests = [verdict.digest for verdict in pool.map(gate.validate, paths)]
    assert digests == [read_model(path).digest for path in paths]


@pytest.mark.parametrize("unnamed_for_s", [0, 600])
def test_closing_ends_a_call_that_is_under_way(
    model, tmp_path, monkeypatch, at_startup, unnamed_for_s
):
    # The helper names its worker only after the fork, and a close can come between the two.
    pause = f"lambda: time.sleep({unnamed_for_s})"
    at_startup(f"import os, time; os.register_at_fork(after_in_parent={pause})")
    (tmp_path / "onnxruntime.py").write_text("raise SystemExit('from the working directory')")
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor() as pool, Gate(120) as gate:
        helper = helper_of(gate)
        answer = pool.submit(gate.validate, models.hangs_when_opened(model))
        (worker,) = wait_for(helper.children)
    with pytest.raises(RuntimeFault, match="closed"):
        answer.result()
    wait_for(lambda: has_ended(helper) and has_ended(worker))


def test_the_helper_and_its_child_end_with_their_parent(model):
    models.hangs_when_opened(model)
    command = [sys.executable, "-m", "duckboard", "check", "--timeout", "600", model]
    with subprocess.Popen(command) as parent:
        try:
            family = psutil.Process(parent.pid).children
            helper, worker = wait_for(lambda: len(both := family(True)) == 2 and both)
        finally:
            parent.kill()
    wait_for(lambda: has_ended(helper) and has_ended(worker))
