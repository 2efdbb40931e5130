"""Each limit of docs/reliability.md, passed by as little as can be, in a process with little room.

The caps are the system's: a command that works through the input instead of refusing it is killed.
"""

import gzip
import json
import os
import resource
import tarfile
import zipfile

import numpy as np
import pytest

from duckboard.files import MIB, OversizedFile
from duckboard.model.protobuf import encode
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol import jsonrpc
from duckboard.recording.file import TICK_ARRAYS, Recording, encode_recording
from duckboard.release.installer import lay_release
from tests.support import models
from tests.support.agent import running_agent
from tests.support.commands import DUCKBOARD, duckboard, tools
from tests.support.releases import Signer, stand_in_bundle, stock_root
from tools.bake.robot_files import add_policies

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
    lay_release(root, stand_in_bundle(folder, "1.0.0"), [signer.public])
    headers = []
    for name, size in members.items():
        member = tarfile.TarInfo(f"top/{name}")
        member.size = size
        headers.append(member.tobuf())
    packed = signer.sign(written(folder / "a.tar.gz", gzip.compress(b"".join(headers), 1)))
    for file, size in ((packed, archive_bytes), (folder / "a.tar.gz.minisig", signature_bytes)):
        os.truncate(file, size or file.stat().st_size)
    return "release", "install", packed, "--root", root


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
    limits = ("prlimit", f"--data={CAPS[resource.RLIMIT_DATA]}", "--cpu=60")
    with running_agent(tmp_path, entries, command=(*limits, *DUCKBOARD), env=ONE_THREAD) as agent:
        assert "at most 256" in agent.call("robot.setSkill", name="more", **skill)["reason"]
        agent.ask("robot.removeSkill", name="s0")
        with agent.config.open("a") as file:
            file.write(f"[audio]\nnote = '{'x' * (MIB - 20_000)}'\n")
        saved = agent.config.read_bytes()
        answer = agent.call("robot.setSkill", name="n" * (jsonrpc.MAX_LINE_BYTES // 2), **skill)
        assert "over the limit of 1 MiB" in answer["reason"]
        assert agent.config.read_bytes() == saved
        assert agent.call("robot.health")["healthy"]
