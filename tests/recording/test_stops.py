"""Every guard's stop leaves a recording, and an event in the vet book."""

import json
import tarfile
import time

import pytest

from duckboard.bodies.body import Vitals
from duckboard.recording import vetbook
from duckboard.recording.file import load_recording, parse_recording
from tests.support.agent import running_agent
from tests.support.recordings import watch
from tests.support.rig import Rig

COOL = (30.0,) * 15


def events(folder, kind="stop"):
    book = json.loads((folder / "state/vetbook.json").read_text())
    return [event for event in book["events"] if event["kind"] == kind]


def keep_the_book(rig):
    rig.agent.vetbook.watch()
    rig.agent.vetbook._worker.submit(int).result()


@pytest.mark.parametrize("enabled", [True, False], ids=["walking", "holding"])
@pytest.mark.parametrize(
    ("vitals", "code", "words"),
    [
        (Vitals(7.4, (*COOL[1:], 68.0)), "servo_hot", "(right_ankle) is at 68 C"),
        (Vitals(1.0, COOL), "battery_empty", "the supply is at"),
        (Vitals(7.4, COOL, {22: ("overload",)}), "servo_limp", "(left_hip_pitch) cut its own"),
    ],
)
def test_a_stop_is_recorded_once_and_is_in_the_book_at_once(tmp_path, enabled, vitals, code, words):
    rig = Rig(tmp_path)
    keep_the_book(rig)
    rig.enable() if enabled else rig.call("robot.init")
    rig.body.vitals = vitals
    (path,) = watch(rig, 500)
    keep_the_book(rig)
    (event,) = events(tmp_path)
    assert path.name == f"000001-{code}.npz"
    assert words in event["text"] == load_recording(path).header["stopped_by"]
    assert event["at"] == pytest.approx(time.time(), abs=600)


def test_each_of_two_stops_is_kept_though_the_agent_ends_at_once(tmp_path):
    rig = Rig(tmp_path)
    keep_the_book(rig)
    for _ in range(2):
        rig.enable()
        rig.now += 2
        rig.labels(1)
    rig.agent.close()
    names = sorted(path.name for path in (tmp_path / "state/recordings").iterdir())
    assert (names, len(events(tmp_path))) == (["000001-outage.npz", "000002-outage.npz"], 2)


def test_many_stops_do_not_push_out_the_notes():
    book = vetbook.new_book()
    vetbook.add_event(book, "note", "new feet")
    for number in range(400):
        vetbook.add_event(book, "stop", str(number))
    texts = [event["text"] for event in book["events"]]
    assert (len(texts), texts[1], texts[-1]) == (300, "new feet", "399")


def test_a_command_adds_an_event_that_robotd_can_read(tmp_path):
    assert vetbook.record_event(tmp_path / "state", False, "selftest", "passed \udcff") is None
    assert [event["text"] for event in events(tmp_path, "selftest")] == ["passed ?"]


@pytest.mark.slow
def test_a_newer_book_is_named_and_neither_overwritten_nor_shown_as_blank(tmp_path):
    path = tmp_path / "state/vetbook.json"
    path.parent.mkdir()
    path.write_text(newer := '{"schema": 2, "life": {"falls": 7}}')
    with running_agent(tmp_path) as agent:
        done = agent.cli("vetbook")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"error: {path}: has version 2")
    assert "fix:      install the newer release" in done.stderr
    assert "has version 2" in vetbook.record_event(path.parent, False, "swap", "ids exchanged")
    assert path.read_text() == newer


@pytest.mark.slow
def test_a_report_has_the_last_30_s_by_itself(tmp_path):
    out = tmp_path / "report.tar.gz"
    with running_agent(tmp_path) as agent:
        agent.enable()
        assert agent.cli("report", "--out", out).returncode == 0
    with tarfile.open(out) as archive:
        (member,) = [each for each in archive if each.name.endswith(".npz")]
        recording = parse_recording(archive.extractfile(member).read(), out)
    assert {"homing", "walk"} <= set(recording.ticks["label"])
