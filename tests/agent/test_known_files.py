"""The gate's verdicts are remembered, and whatever is in doubt is gated again."""

import errno
import json
import os
import signal
import subprocess
import sys

import numpy as np
import onnx
import psutil
import pytest
from msgspec import structs

from duckboard.agent.policies import opener as opener_module
from duckboard.agent.policies.opener import SLOW, Opener
from duckboard.errors import Notice
from duckboard.model.errors import PolicyFault
from duckboard.model.file import read_model
from duckboard.policy import known_files
from duckboard.policy.known_files import FILE_NAME, MAX_FILES, KnownFile, KnownFiles
from duckboard.policy.runtime import import_runtime
from duckboard.policy.synthetic import write_synthetic
from tests.support import models
from tests.support.agent import running_agent
from tests.support.rig import shared_gate


class CountingGate:
    def __init__(self, **changes):
        self.asked, self._changes = 0, changes

    def runtime(self):
        return shared_gate().runtime()

    def validate(self, path, run):
        self.asked += 1
        return structs.replace(shared_gate().validate(path, run=run), **self._changes)


def opener_at(folder, real_body=False, **changes):
    gate, known = CountingGate(**changes), KnownFiles(folder / "state")
    return Opener(gate, known, 50, real_body=real_body, allow_joint_order=False)


def is_gated(path, **changes):
    """Opens it as a new start would."""
    opener = opener_at(path.parent, **changes)
    assert opener.open_file(path).digest == read_model(path).digest
    return bool(opener.gate.asked)


@pytest.fixture
def known(tmp_path):
    path = write_synthetic(tmp_path / "policy.onnx")
    assert is_gated(path)
    return path


def test_a_second_start_runs_no_second_python_and_imports_nothing_heavy(tmp_path):
    with running_agent(tmp_path) as agent:
        slots, runtime = agent.settle(), agent.call("duckboard.status")["runtime"]
        assert psutil.Process(agent.process.pid).children()
    with running_agent(tmp_path, None, env={"PYTHONPROFILEIMPORTTIME": "1"}) as agent:
        imported = {line.rpartition("|")[2].strip() for line in agent.log().splitlines()}
        assert {"onnxruntime", "asyncio"} <= imported
        assert not imported & {"psutil", "_ssl", "mujoco", "jinja2", "rich", "urllib3", "tomlkit"}
        assert not psutil.Process(agent.process.pid).children()
        assert agent.call("duckboard.status")["runtime"] == runtime
        for name, slot in agent.settle().items():
            assert all(slot[key] == slots[name][key] for key in ("digest", "error", "warnings"))


@pytest.mark.parametrize("write", [write_synthetic, models.counter])
def test_a_remembered_verdict_is_the_gate_s_own_with_today_s_manifest(tmp_path, write):
    path = write(tmp_path / "policy.onnx")
    assert [is_gated(path), is_gated(path)] == [True, False]
    (tmp_path / "manifest.json").write_text('{"action_scale": 0.25}')
    fresh, recalled = shared_gate().validate(path, run=True), opener_at(tmp_path).validate(path)
    assert any("0.25" in each.text for each in recalled.warnings)
    assert recalled.memory_bytes >= path.stat().st_size
    measured = {"memory_bytes": recalled.memory_bytes, "step_ms": None}
    assert recalled == structs.replace(fresh, **measured)


def test_a_known_file_is_still_refused_for_its_manifest_or_for_the_bus(known):
    with pytest.raises(PolicyFault, match="synthetic"):
        opener_at(known.parent, real_body=True).open_file(known)
    (known.parent / "manifest.json").write_text("[")
    with pytest.raises(PolicyFault, match="not a valid manifest"):
        opener_at(known.parent).open_file(known)


def test_other_bytes_are_gated_even_if_only_a_side_file_differs(known):
    assert is_gated(write_synthetic(known, seed=7))
    onnx.save(onnx.load(known), known, save_as_external_data=True, location="weights.data")
    assert [is_gated(known), is_gated(known)] == [True, False]
    side = known.with_name("weights.data")
    side.write_bytes(np.float32(0.125).tobytes() + side.read_bytes()[4:])
    assert is_gated(known)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (known_files, "__version__", "9.0.0"),
        (known_files, "cpu_name", lambda: "another board"),
        (import_runtime(), "__version__", "1.99.0"),
    ],
    ids=["duckboard", "cpu", "runtime"],
)
def test_another_installation_gates_again(known, monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert [is_gated(known), is_gated(known)] == [True, False]


def test_a_runtime_that_is_replaced_in_place_is_another_installation(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime/capi").mkdir(parents=True)
    (tmp_path / "onnxruntime/__init__.py").touch()
    (library := tmp_path / "onnxruntime/capi/runtime.so").write_text("whole")
    monkeypatch.delitem(sys.modules, "onnxruntime")
    monkeypatch.syspath_prepend(tmp_path)
    before = known_files.installation_digest()
    assert known_files.installation_digest() == before
    library.write_text("cut")
    assert known_files.installation_digest() != before


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-9],
        lambda text: text.replace('"recurrent":false', '"recurrent":true'),
        lambda text: json.dumps({**json.loads(text), "schema_version": 2}),
    ],
    ids=["cut", "altered", "newer"],
)
def test_damaged_verdicts_are_made_anew(known, damage):
    file = known.parent / "state" / FILE_NAME
    file.write_text(damage(file.read_text()))
    assert [is_gated(known), is_gated(known)] == [True, False]


def test_the_contract_is_checked_whatever_is_remembered(tmp_path):
    path = models.with_ports(tmp_path / "a.onnx", [models.port("obs", [1, 51])], [models.ACTIONS])
    digest = read_model(path).digest
    KnownFiles(tmp_path / "state").remember(KnownFile("policy", digest, digest))
    with pytest.raises(PolicyFault, match="observation width is 51"):
        opener_at(tmp_path).open_file(path)
    assert not KnownFiles(tmp_path / "state").files


def test_a_file_that_crashed_the_last_start_is_gated_again(known):
    program = (
        "import os, pathlib, sys; from duckboard.policy.known_files import KnownFiles; "
        "known = KnownFiles(pathlib.Path(sys.argv[1])); "
        "known.open_known(known.files[0].digest, lambda: os.kill(os.getpid(), 9))"
    )
    crash = subprocess.run([sys.executable, "-c", program, known.parent / "state"])
    assert crash.returncode == -signal.SIGKILL
    assert [is_gated(known), is_gated(known)] == [True, False]


def test_a_hang_that_ends_in_a_power_cut_leaves_no_verdicts(known, monkeypatch):
    state = known.parent / "state"
    files, synced = KnownFiles(state), [os.listdir(state)]
    monkeypatch.setattr(os, "fsync", lambda folder: synced.append(os.listdir(folder)))
    assert FILE_NAME not in files.open_known(files.files[0].digest, lambda: synced[-1])
    assert not is_gated(known)


@pytest.mark.parametrize("call", ["os.replace", "os.fsync"])
def test_verdicts_that_cannot_be_moved_aside_are_not_used(known, monkeypatch, call):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(call, refuse)
    assert [is_gated(known), is_gated(known)] == [True, True]


@pytest.mark.parametrize("doubt", [{"late": True}, {"warnings": (Notice(SLOW, "slow"),)}])
def test_a_verdict_that_depended_on_load_is_not_remembered(tmp_path, doubt):
    path = write_synthetic(tmp_path / "policy.onnx")
    assert [is_gated(path, **doubt), is_gated(path)] == [True, True]


def test_a_file_that_was_not_run_is_not_remembered(tmp_path, monkeypatch):
    path = write_synthetic(tmp_path / "policy.onnx")
    opener_at(tmp_path).validate(path)
    with monkeypatch.context() as patch:
        patch.setattr(opener_module, "open_network", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            opener_at(tmp_path).open_file(path)
    assert is_gated(path)


def test_where_nothing_can_be_written_each_start_gates(tmp_path):
    (tmp_path / "state").touch()
    path = write_synthetic(tmp_path / "policy.onnx")
    assert [is_gated(path), is_gated(path)] == [True, True]


def test_the_files_that_were_used_last_are_kept(known):
    files, digest = KnownFiles(known.parent / "state"), read_model(known).digest
    for number in range(MAX_FILES + 20):
        files.remember(KnownFile("policy", str(number), str(number)))
        if number == 100:
            assert files.open_known(digest, os.getpid)
    assert len(KnownFiles(known.parent / "state").files) == MAX_FILES
    assert not is_gated(known)
