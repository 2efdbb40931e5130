"""A policy's way into the store over the socket."""

import base64
import json
import os
import shutil

import pytest

from duckboard import Refused
from duckboard.client.upload import NotOnTheRobot, delivered
from duckboard.model.file import read_model
from duckboard.policy.synthetic import write_synthetic
from tests.support.agent import running_agent


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with running_agent(tmp_path_factory.mktemp("agent")) as agent:
        yield agent


def stored(agent):
    return {path.name for path in agent.state_dir.rglob("*.onnx*")}


def test_side_files_and_the_manifest_travel_with_the_model(agent, tmp_path, shared):
    for name in "torch_external.onnx", "torch_external.onnx.data":
        shutil.copy(shared / "policies/exporters" / name, tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"schema_version": 2}))
    with agent.robot() as robot, delivered(robot, tmp_path / "torch_external.onnx") as copy:
        assert {file.name: file.read_bytes() for file in copy.parent.iterdir()} == {
            file.name: file.read_bytes() for file in tmp_path.iterdir()
        }


def test_a_file_that_arrives_changed_is_not_stored(agent, tmp_path):
    policy = write_synthetic(tmp_path / "changed.onnx")
    content = policy.read_bytes()
    with agent.robot() as robot:
        for start in range(0, len(content), 40_000):
            data = base64.b64encode(content[start : start + 40_000]).decode()
            robot.ask("duckboard.upload", name=policy.name, data=data)
        with pytest.raises(Refused) as refusal:
            robot.ask("duckboard.store", name=policy.name, digest="0" * 64)
    assert read_model(policy).digest in refusal.value.found
    assert policy.name not in stored(agent)


@pytest.mark.parametrize(
    ("name", "data"), [("../x", ""), ("/x", ""), ("", ""), ("a\0", ""), ("x", "?"), ("x", "é")]
)
def test_a_piece_with_a_bad_name_or_bad_data_is_refused(agent, name, data):
    with agent.robot() as robot, pytest.raises(Refused) as refusal:
        robot.ask("duckboard.upload", name=name, data=data)
    assert refusal.value.reason_code == "upload.invalid"


def test_a_copy_that_one_client_gives_up_stays_for_another(agent, tmp_path):
    policy = write_synthetic(tmp_path / "shared.onnx", seed=51)
    with agent.robot() as first, agent.robot() as second:
        giving_up = delivered(first, policy)
        giving_up.__enter__()
        with delivered(second, policy) as copy:
            first.ask("duckboard.endUpload")
            assert copy.is_file()


def test_a_file_that_only_this_machine_has_is_not_blamed(agent):
    only_here = "/proc/self/fd/200"  # the agent's own 200 is not open
    with (agent.policy_dir / "roulade.onnx").open() as file, agent.robot() as robot:
        os.dup2(file.fileno(), 200)
        with pytest.raises(NotOnTheRobot), delivered(robot, only_here, in_place=True) as there:
            robot.load_policy("roulade", there)
        os.close(200)
