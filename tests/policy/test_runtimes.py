import json
import platform

import numpy as np
import onnxruntime
import pytest

from duckboard.model.errors import OpenFault, StampFault
from duckboard.model.file import read_model
from duckboard.policy import versions
from duckboard.policy.gate import Gate
from duckboard.policy.runtime import open_session
from duckboard.policy.synthetic import write_synthetic
from duckboard.policy.versions import BrokenRuntime, MissingRuntime, OldRuntime
from tests.support import models
from tests.support.commands import duckboard
from tools.host.wheels import install_pinned


def stamped(path, ir_version, opset, ml_opset):
    return models.linear(path, ir_version=ir_version, opsets={"": opset, "ai.onnx.ml": ml_opset})


def one_past_each(stamps):
    return [stamps._replace(**{name: stamp + 1}) for name, stamp in stamps._asdict().items()]


@pytest.mark.slow
def test_onnxruntime_1_20_is_too_old_and_no_file_is_blamed(model):
    old = {"PYTHONPATH": str(install_pinned("ort-1.20.1"))}
    done = duckboard("check", write_synthetic(model), env=old)
    assert done.returncode == 3
    assert "onnxruntime 1.20.1 is too old: policies need 1.23 or newer" in done.stderr
    assert model.name not in done.stdout + done.stderr


@pytest.mark.slow
def test_onnxruntime_1_23_runs_its_newest_stamps_and_is_spared_newer_ones(tmp_path):
    newest = versions.NEWEST_STAMPS[1, 23]
    all_stamps = [newest, (13, 17, 1), *one_past_each(newest)]
    files = [stamped(tmp_path / f"{n}.onnx", *stamps) for n, stamps in enumerate(all_stamps)]
    old = {"PYTHONPATH": str(install_pinned("ort-1.23.2"))}
    done = duckboard("check", "--run", "--json", *files, env=old)
    fitting, *too_new = json.loads(done.stdout)["files"]
    assert (done.returncode, fitting["ok"], fitting["needs_runtime"]) == (1, True, "1.23")
    assert [file["error"]["code"] for file in too_new] == [StampFault.code] * 4
    error = too_new[0]["error"]
    assert error["message"] == (
        "is stamped IR version 13, which needs onnxruntime 1.24 or newer, but 1.23.2 is installed"
    )
    assert error["fix"] == (
        "upgrade onnxruntime (1.24 or newer), or export again with at most IR version 11"
    )


def test_the_table_says_exactly_what_the_installed_runtime_opens(gate, model):
    installed = versions.parse_release(onnxruntime.__version__)
    assert installed <= versions.LAST_KNOWN, "measure this release, and add it to the table"
    newest = versions.NEWEST_STAMPS[max(row for row in versions.NEWEST_STAMPS if row <= installed)]
    gate.validate(stamped(model, *newest), run=True)
    for stamps in one_past_each(newest):
        with pytest.raises(StampFault):
            gate.validate(stamped(model, *stamps))
        with pytest.raises(OpenFault):
            open_session(read_model(model))


def test_a_runtime_newer_than_the_table_gets_its_chance(model):
    read = read_model(stamped(model, 15, 29, 5))
    versions.require_stamps(read, "1.33.0")
    with pytest.raises(StampFault, match=r"newer than 1\.32"):
        versions.require_stamps(read, "1.32.1")


def test_a_pass_warns_when_the_stock_robots_runtime_is_too_old(gate, model):
    assert "stock robot" not in str(gate.validate(stamped(model, 13, 26, 5)).warnings)
    verdict = gate.validate(stamped(model, 14, 26, 5))
    assert verdict.needs_runtime == "1.32"
    assert "needs onnxruntime 1.32, but the stock robot has 1.28" in verdict.warnings[0].text


def test_a_file_can_be_judged_for_another_version(model):
    with Gate(120, judge_for="1.24") as gate:
        assert gate.validate(stamped(model, 13, 25, 5)).needs_runtime == "1.24"
        with pytest.raises(StampFault, match=r"opset 26, .* 1\.25 or newer, not 1\.24"):
            gate.validate(stamped(model, 13, 26, 5))
    with Gate(judge_for="1.20.1") as gate, pytest.raises(OldRuntime, match=r"1\.20\.1"):
        gate.validate(model)


def test_a_missing_runtime_is_said_to_be_missing(model, at_startup):
    at_startup("import sys; sys.modules['onnxruntime'] = None")
    with Gate() as gate, pytest.raises(MissingRuntime, match="not installed"):
        gate.validate(model)


def test_an_import_error_gives_both_versions(at_startup):
    (at_startup("") / "onnxruntime.py").write_text("raise ImportError('_ARRAY_API not found')")
    with Gate() as gate, pytest.raises(BrokenRuntime) as caught:
        gate.runtime()
    assert caught.value.message == (
        f"onnxruntime {onnxruntime.__version__} is installed but will not import, "
        f"with numpy {np.__version__}"
    )
    assert "_ARRAY_API not found" in caught.value.found


@pytest.mark.parametrize(("command", "name"), [("check", "SIGILL"), ("rehearse", "SIGABRT")])
def test_death_at_import_names_the_signal_cpu_and_version(model, at_startup, command, name):
    dying = f"import os, signal; os.write(2, b'no cpus'); signal.raise_signal(signal.{name})"
    (at_startup("") / "onnxruntime.py").write_text(dying)
    done = duckboard(command, "--json", write_synthetic(model))
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["blame"], error["path"]) == (3, "installation", None)
    assert error["message"].startswith(
        f"onnxruntime {onnxruntime.__version__} died of {name} at import, on {platform.machine()}"
    )
    assert "no cpus" in error["found"]


@pytest.mark.parametrize("failure", ["os.abort()", "1 / 0"])
def test_a_runtime_that_fails_on_the_built_in_model_too_is_blamed(model, at_startup, failure):
    at_startup(f"import os, onnxruntime as o; o.InferenceSession = lambda *_, **__: {failure}")
    with Gate(120) as gate, pytest.raises(BrokenRuntime, match="built-in good model") as caught:
        gate.validate(write_synthetic(model))
    assert (caught.value.exit_code, caught.value.path) == (3, None)
