"""Each limit of docs/reliability.md, passed by as little as can be, in a process with little room.

The caps are the system's: a command that works through the input instead of refusing it is killed.
"""

import base64
import gzip
import json
import os
import resource
import tarfile
import zipfile

import numpy as np
import pytest

from duckboard import robot
from duckboard.bake.robot_files import add_policies
from duckboard.files import MIB, OversizedFile
from duckboard.model.protobuf import encode
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol import jsonrpc
from duckboard.recording.file import TICK_ARRAYS, Recording, encode_recording
from duckboard.release.installer import lay_release
from duckboard.release.keys import read_key
from tests.support import models
from tests.support.agent import running_agent
from tests.support.commands import DUCKBOARD, duckboard, tools
from tests.support.file_server import FileServer
from tests.support.releases import Signer, stand_in_bundle, stock_root

CAPS = {resource.RLIMIT_DATA: 512 * MIB, resource.RLIMIT_CPU: 20}
# NumPy's BLAS reserves memory for each core, and the cap would count it.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
STAMPS = encode((1, 8), (8, encode((2, 17))))  # three fields
STEP = {"obs": [0] * 61}


def capped(*args):
    def cap():
        for kind, most in CAPS.items():
            resource.setrlimit(kind, (most, most))

    return duckboard(*args, preexec_fn=cap, env=ONE_THREAD)


def capped_agent(folder, config=""):
    limits = ("prlimit", f"--data={CAPS[resource.RLIMIT_DATA]}", "--cpu=60")
    return running_agent(folder, config, command=(*limits, *DUCKBOARD), env=ONE_THREAD)


def written(path, content=b"", size=None):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if size:
        os.truncate(path, size)
    return path


def model(folder, graph):
    return "check", written(folder / "a.onnx", STAMPS + encode((7, graph)))


def nested(folder):
    message = b""
    for number in ([1, 5, 6] * 34)[:100][::-1]:  # a graph's node, its attribute, and its graph
        message = encode((number, message))
    return model(folder, message)


def side_tensors(folder, count, size):
    written(folder / "w", size=size)
    return model(
        folder, encode((5, encode((13, encode((1, "location"), (2, "w"))), (14, 1)))) * count
    )


def state(folder):
    shape = [1, 1, 2**20 + 1]
    inputs = [models.OBS, *(models.port(name, shape) for name in ("h_in", "c_in"))]
    outputs = [models.ACTIONS, *(models.port(name, shape) for name in ("h_out", "c_out"))]
    return "check", models.with_ports(folder / "a.onnx", inputs, outputs)


def manifest(folder, text):
    written(folder / "manifest.json", text)
    return "check", folder


def config(folder, text):
    return "check", "--config", written(folder / "robotd.toml", text), "--policy-dir", folder


def rehearse(folder, content, size=None):
    return "rehearse", write_synthetic(folder / "a.onnx"), written(folder / "input", content, size)


def archive(folder, sizes):
    with zipfile.ZipFile(folder / "a.npz", "w", zipfile.ZIP_DEFLATED) as packed:
        for number, size in enumerate(sizes):
            packed.writestr(f"{number}.npy", bytes(size))
    return rehearse(folder, (folder / "a.npz").read_bytes())


def recording(folder, count):
    types = {"f": "f4", "U": "U", "b": "?", "i": "i4"}
    ticks = {name: np.zeros((count, *shape), types[k]) for name, (k, shape) in TICK_ARRAYS.items()}
    header = {"reason": "fall", "hz": 50, "wall_time": 0}
    return rehearse(folder, encode_recording(Recording(header, ticks, {})))


def install(folder, members, *, archive_bytes=None, signature_bytes=None):
    """`members` gives sizes by name. Only the last may have one, since its bytes are left out."""
    signer, root = Signer(folder / "keys"), stock_root(folder / "root")
    lay_release(root, stand_in_bundle(folder, "1.0.0"), [read_key(signer.public)])
    headers = []
    for name, size in members.items():
        member = tarfile.TarInfo(f"top/{name}")
        member.size = size
        headers.append(member.tobuf())
    packed = signer.sign(written(folder / "a.tar.gz", gzip.compress(b"".join(headers), 1)))
    for file, size in ((packed, archive_bytes), (folder / "a.tar.gz.minisig", signature_bytes)):
        os.truncate(file, size or file.stat().st_size)
    return "release", "install", packed, "--root", root


def vetbook(folder, size=None, *args):
    written(folder / "vetbook.json", "{}", size)
    return "vetbook", "--state-dir", folder, *args


def calibration(offset=0.5, pitch=30):
    offsets = dict.fromkeys(robot.JOINT_NAMES, offset)
    tilt = {"roll": 0, "pitch": pitch}
    return json.dumps({"schema_version": 1, "offsets_rad": offsets, "imu_tilt_deg": tilt})


PAST_THE_LIMIT = {
    "model bytes": ("64 MiB", lambda f: ("check", written(f / "a.onnx", size=64 * MIB + 1))),
    "side file bytes": ("64 MiB with its side", lambda f: side_tensors(f, 1, 64 * MIB)),
    "side tensors": ("4,096 tensors", lambda f: side_tensors(f, 4097, 1)),
    "fields": ("200,000 protobuf fields", lambda f: model(f, encode((2, 0)) * 199_997)),
    "model depth": ("more than 100 deep", nested),
    "state": ("at most 1,048,576 elements", state),
    "gate memory": ("memory", lambda f: ("check", models.bloats_when_opened(f / "a.onnx"))),
    "gate time": ("gave no answer", lambda f: ("check", models.hangs_when_opened(f / "a.onnx"))),
    "manifest bytes": ("1 MiB", lambda f: manifest(f, "{}".ljust(MIB + 1))),
    "manifest entries": (
        "limit of 256",
        lambda f: manifest(f, json.dumps({"policies": [{"file": "a.onnx"}] * 257})),
    ),
    "config bytes": ("1 MiB", lambda f: config(f, "#" * (MIB + 1))),
    "config depth": ("32 levels", lambda f: config(f, "a." * 32 + "a = 1")),
    "config depth, at full size": ("32 levels", lambda f: config(f, "a." * 500_000 + "a = 1")),
    "skills": ("at most 256", lambda f: config(f, '[[policy.skill]]\nname = "a"\n' * 257)),
    "trace bytes": ("32 MiB", lambda f: rehearse(f, "[]", 32 * MIB + 1)),
    "trace steps": ("30,000 steps", lambda f: rehearse(f, json.dumps([STEP] * 30_001))),
    "trace steps, at full size": ("30,000 steps", lambda f: rehearse(f, f"[{'0,' * 16_000_000}0]")),
    "recording bytes": ("64 MiB", lambda f: rehearse(f, "PK", 64 * MIB + 1)),
    "recording, unpacked": ("over 64 MiB", lambda f: archive(f, [64 * MIB, 1])),
    "recording arrays": ("1,000 arrays", lambda f: archive(f, [0] * 1001)),
    "recording ticks": ("limit of 40,000", lambda f: recording(f, 40_001)),
    "release bytes": ("over 1 GiB", lambda f: install(f, {}, archive_bytes=1024 * MIB + 1)),
    "release, unpacked": ("over 1 GiB", lambda f: install(f, {"a": 1024 * MIB + 1})),
    "release files": ("50,000 files", lambda f: install(f, dict.fromkeys(range(50_001), 0))),
    "release index": ("over 8 MiB", lambda f: install(f, {"bundle.json": 8 * MIB + 1})),
    "signature": ("limit of 16,384 bytes", lambda f: install(f, {}, signature_bytes=16_385)),
    "vet book": ("at most 8,388,608 bytes", lambda f: vetbook(f, 8 * MIB + 1)),
    "note": ("1,001 characters", lambda f: vetbook(f, None, "--note", "x" * 1001)),
}


@pytest.mark.parametrize("limit", PAST_THE_LIMIT)
def test_a_file_past_a_limit_is_refused_by_that_limit(limit, tmp_path):
    words, command = PAST_THE_LIMIT[limit]
    done = capped(*command(tmp_path))
    said = (done.stdout + done.stderr).replace(str(tmp_path), "")
    assert (done.returncode, words in said, "fix:" in said) == (1, True, True), said


def test_the_tools_refuse_an_archive_too_large_to_hold_in_memory(tmp_path):
    huge = written(tmp_path / "a.tar.gz", size=256 * MIB + 1)
    assert "over the limit of 256 MiB" in tools("emulate", huge, "--", "--version").stderr
    with pytest.raises(OversizedFile, match="over the limit of 256 MiB"):
        add_policies(None, huge)


def test_a_model_of_the_largest_size_passes_within_the_gates_memory(tmp_path):
    path = write_synthetic(tmp_path / "a.onnx")
    doc_string = 64 * MIB - path.stat().st_size - 5
    written(path, path.read_bytes() + encode((6, b" " * doc_string)))
    assert path.stat().st_size == 64 * MIB
    done = capped("check", "--run", path)
    assert done.returncode == 0, done.stdout


def test_an_agent_refuses_what_would_take_its_config_past_a_limit(tmp_path):
    skill = {"path": str(write_synthetic(tmp_path / "a.onnx")), "duration": 1}
    entries = "".join(f'[[policy.skill]]\nname = "s{n}"\npath = "none"\n' for n in range(256))
    with capped_agent(tmp_path, entries) as agent:
        assert "at most 256" in agent.call("robot.setSkill", name="more", **skill)["reason"]
        agent.ask("robot.removeSkill", name="s0")
        with agent.config.open("a") as file:
            file.write(f"[audio]\nnote = '{'x' * (MIB - 20_000)}'\n")
        saved = agent.config.read_bytes()
        answer = agent.call("robot.setSkill", name="n" * (jsonrpc.MAX_LINE_BYTES // 2), **skill)
        assert "over the limit of 1 MiB" in answer["reason"]
        assert agent.config.read_bytes() == saved
        assert agent.call("robot.health")["healthy"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (calibration().ljust(MIB + 1), "at most 1,048,576 bytes"),
        (calibration(offset=0.501), "0.501"),
        (calibration(pitch=30.1), "30.1"),
        (calibration().ljust(MIB), None),
    ],
    ids=["bytes", "offset", "tilt", "at all three limits"],
)
def test_doctor_names_a_calibration_past_a_limit(tmp_path, content, words):
    root = stock_root(tmp_path / "root")
    (state_dir := root / "var/lib/robot/duckboard").mkdir(parents=True, exist_ok=True)
    written(state_dir / "calibration.json", content)
    done = capped("doctor", "--json", "--root", root)
    findings = json.loads(done.stdout)["findings"]
    said = [each["message"] for each in findings if each["id"] == "calibration.unusable"]
    assert [words in each for each in said] == [True] * bool(words), said


def test_a_download_past_the_limit_is_stopped():
    with FileServer() as server:
        server.files["/a.onnx"] = bytes(64 * MIB + 1)
        done = capped("check", f"{server.url}/a.onnx")
        server.shutdown()
    assert (done.returncode, "at most 67,108,864 bytes" in done.stdout + done.stderr) == (1, True)


def test_an_agent_starts_past_an_oversized_history_and_keeps_it(tmp_path):
    (tmp_path / "state").mkdir()
    content = '{"schema_version": 1}'.ljust(16 * MIB + 1)
    written(tmp_path / "state/slot-history.json", content)
    with capped_agent(tmp_path) as agent:
        assert "at most 16,777,216 bytes" in str(agent.call("duckboard.history")["warnings"])
        assert agent.call("robot.health")["healthy"]
    assert (tmp_path / "state/slot-history.json.damaged-1").read_text() == content


def test_an_agent_refuses_an_upload_past_a_limit(tmp_path):
    with capped_agent(tmp_path) as agent:

        def send(name, size):
            data = base64.b64encode(bytes(size)).decode()
            return agent.call("duckboard.upload", name=name, data=data)

        assert all(send("a.onnx", MIB // 32)["accepted"] for _ in range(65 * 32))
        assert "68,157,441 bytes in 1 files" in send("a.onnx", 1)["reason"]
        assert all(send(str(number), 1)["accepted"] for number in range(256))
        assert "257 bytes in 257 files" in send("more", 1)["reason"]
        assert agent.call("robot.health")["healthy"]


def test_the_vet_book_takes_no_name_past_its_limit(tmp_path):
    with capped_agent(tmp_path) as agent:
        agent.ask("robot.vetbookTally", tallies=dict.fromkeys(map(str, range(1001)), 1))
        assert len(agent.call("robot.vetbook")["life"]["tallies"]) == 1000


def test_an_agent_refuses_the_first_policy_past_its_memory_budget(tmp_path):
    """Three of these fit in 192 MiB, and four do not."""
    slots = "kick_left", "kick_right", "roulade", "ground_pick"
    with capped_agent(tmp_path) as agent:
        for slot in slots:
            path = models.swollen(tmp_path / f"{slot}.onnx", 50)
            answer = agent.call("robot.loadPolicy", slot=slot, path=str(path))
            agent.settle()
            assert answer["accepted"] == (slot != slots[-1]), answer
        assert "memory budget of 192 MiB" in answer["reason"]
        assert agent.call("robot.health")["healthy"]
