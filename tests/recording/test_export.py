import csv
import json
import sys
from collections import defaultdict

import jsonschema
import numpy as np
import pytest
from mcap.reader import make_reader

from duckboard.policy.synthetic import write_synthetic
from duckboard.recording.file import load_recording
from tests.support.policy_sets import only_walk
from tests.support.recordings import record, run
from tests.support.rig import Rig


def test_the_mcap_library_reads_back_every_tick(short_walk, tmp_path):
    recording = load_recording(short_walk[1])
    ticks, topics, stamps, schemas = recording.ticks, defaultdict(list), [], {}
    assert run("export", short_walk[1], "--out", tmp_path / "walk.mcap").exit_code == 0
    with (tmp_path / "walk.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        (metadata,) = reader.iter_metadata()
        for schema, channel, message in reader.iter_messages():
            assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
            topics[channel.topic].append(json.loads(message.data, parse_constant=pytest.fail))
            schemas[channel.topic] = json.loads(schema.data)
            stamps += [message.log_time / 1e9] * (channel.topic == "/tick")

    assert json.loads(metadata.metadata["policies"]) == recording.header["policies"]
    assert np.diff(stamps) == pytest.approx(0.02, abs=1e-6)
    assert stamps[-1] == pytest.approx(recording.header["wall_time"], abs=1e-3)
    for topic, schema in schemas.items():
        jsonschema.validate(topics[topic][-1], schema)
        assert schema["properties"].keys() == topics[topic][-1].keys()
    assert [each["label"] for each in topics["/tick"]] == ticks["label"].tolist()
    knees = [each["right_knee"]["target"] for each in topics["/joints"]]
    assert knees == ticks["targets"][:, 13].tolist()
    # The policy's actions skip the mouth, and a NaN is a missing field.
    knees = [each["actions"].get("right_knee") for each in topics["/policy"]]
    assert knees == [*ticks["actions"][-41:-21, 12], None, *ticks["actions"][-20:, 12]]
    assert topics["/imu"][-21]["gyro"].keys() == {"x", "z"}


def test_export_writes_beside_the_recording_and_never_over_it(short_walk, tmp_path):
    copy = tmp_path / "fall.npz"
    copy.write_bytes(short_walk[1].read_bytes())
    assert run("export", copy).stdout == f"{tmp_path}/fall.mcap\n"
    assert run("export", copy, "--out", copy).exit_code == 2
    for name in ("fall.pdf", "fall", "-"):
        done = run("export", copy, "--out", tmp_path / name)
        assert (done.exit_code, (tmp_path / name).exists()) == (2, False)
        assert "must end in .html, .mcap or .csv" in done.output
    assert copy.read_bytes() == short_walk[1].read_bytes()


def test_without_the_extra_export_says_how_to_get_it(short_walk, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcap.writer", None)
    done = run("export", short_walk[1], "--out", tmp_path / "walk.mcap")
    assert (done.exit_code, list(tmp_path.iterdir())) == (3, [])
    assert 'pip install ".[mcap]"' in done.stderr


def test_a_slip_on_the_command_line_replaces_no_other_file(tmp_path):
    policy = write_synthetic(tmp_path / "walk.onnx")
    rig, before = Rig(tmp_path, only_walk(policy)), policy.read_bytes()
    recording = record(rig)
    for words in (("export", recording), ("report", "--root", tmp_path)):
        assert "--out must end in" in run(*words, "--out", policy).stderr
    assert policy.read_bytes() == before
    for command, name in (("report", "duck.zip"), ("report", "duck.html"), ("record", "fall.mcap")):
        assert "--out must end in" in run(command, "--out", tmp_path / name).stderr
    assert "takes the policy first" in run("rehearse", recording, policy).stderr


def test_a_csv_has_a_row_for_each_tick(short_walk, tmp_path):
    ticks = load_recording(short_walk[1]).ticks
    assert run("export", short_walk[1], "--out", tmp_path / "walk.CSV").exit_code == 0
    rows = list(csv.DictReader((tmp_path / "walk.CSV").read_text().splitlines()))
    assert [row["tick.label"] for row in rows] == ticks["label"].tolist()
    knees = [float(row["joints.right_knee.target"]) for row in rows]
    assert knees == pytest.approx(ticks["targets"][:, 13].tolist())
    assert [row["policy.digest"] for row in rows] == ticks["digest"].tolist()
    assert float(rows[1]["time_s"]) == pytest.approx(0.02)
