import json
import os
import re
import shlex
import shutil
import tomllib
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from duckboard import paths
from duckboard.doctor.report import sources
from duckboard.model.file import read_model
from duckboard.pages.plot import envelope
from duckboard.paths import Root
from duckboard.recording.file import load_recording, save_recording
from tests.support.policy_sets import only_walk, write_set
from tests.support.recordings import record, rehearse, run, sway
from tests.support.reports import JOURNAL, SECRETS, leaks, plant_card, unpacked
from tests.support.rig import Rig, shared_gate
from tests.support.robotd import stock_robotd

RECORDINGS = paths.STATE_DIR.relative_to("/") / "recordings"


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    policy = write_set(folder / "set") / "velstand.onnx"
    rig = Rig(folder, only_walk(policy))
    rig.enable()
    sway(rig, 20)
    return policy, record(rig)


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Runs it on `tmp_path/card`, with a journalctl that prints JOURNAL."""
    journalctl = tmp_path / "bin/journalctl"
    journalctl.parent.mkdir()
    journalctl.write_text(f"#!/bin/sh\nprintf '%s\\n' {shlex.join(JOURNAL)}\n")
    journalctl.chmod(0o755)
    (tmp_path / "card").mkdir()
    monkeypatch.setenv("PATH", str(journalctl.parent), prepend=os.pathsep)
    monkeypatch.setattr("duckboard.doctor.doctor.Gate", lambda: nullcontext(shared_gate()))

    def report(*args, out=tmp_path / "report.tar.gz"):
        done = run("report", "--root", tmp_path / "card", "--out", out, *args)
        return done, unpacked(out.read_bytes()) if os.path.isfile(out) else None

    return report


def test_the_archive_has_everything_but_the_secrets(report, walk, tmp_path):
    card = plant_card(tmp_path / "card", walk[1])
    planted = {str(file): file.read_bytes() for file in card.rglob("*.*") if file.is_file()}
    assert {name for name, _ in leaks(planted)} == SECRETS.keys() - {"journal"}

    done, files = report()
    assert (done.exit_code, leaks({**files, "output": done.output.encode()})) == (0, set())
    configs = ("base.toml", "upper.toml", "agent.env", "manifest.json")
    assert files.keys() == {
        *("report.html", "findings.json", "versions.json", "digests.json"),
        *("journal.txt", "kernel.txt", "recordings/000001-fall.npz"),
        *(f"configs/{name}" for name in configs),
    }
    findings = json.loads(files["findings.json"])
    assert done.stdout.splitlines()[0] == findings["verdict"].encode("unicode_escape").decode()
    assert any("/policies/absent.onnx" in each["message"] for each in findings["findings"])
    assert json.loads(files["versions.json"])["runtime"]["ours"] == shared_gate().runtime()
    assert json.loads(files["digests.json"])["slots"][0]["digest"] == read_model(walk[0]).digest
    base = tomllib.loads(files["configs/base.toml"].decode())
    assert (base["policy"]["gain"], base["cloud"]["wifi"]) == (190, "[redacted]")
    assert b"upload token=[redacted]\n" in files["journal.txt"]

    texts = [content.decode() for name, content in files.items() if not name.endswith(".npz")]
    assert all(text.replace("\n", "").isprintable() for text in [*texts, done.output])
    (tmp_path / "sent.npz").write_bytes(files["recordings/000001-fall.npz"])
    assert rehearse(walk[0], tmp_path / "sent.npz")["recording"]["reproduced"]


def test_beside_robotd_it_plots_a_live_sample(report, socket_path, monkeypatch):
    monkeypatch.setattr(sources, "LIVE_TICKS", 5)
    with stock_robotd(socket_path) as robotd:
        robotd.state["joints"][0] = None
        _, files = report("--socket", socket_path)
    page = files["report.html"].decode()
    assert "<b>Live</b>" in page
    (data,) = re.findall('<script type="application/json">(.*?)</script>', page)
    columns = json.loads(data)["columns"]
    assert columns["left_ankle"] == [0.001, [453, 0, 0, 0, 0]]
    assert ("qw" in columns, "left_hip_yaw" in columns) == (True, False)
    assert not {"robot.move", "robot.enable", "duckboard.record"} & set(robotd.calls)


def test_it_takes_the_newest_recordings_and_the_newest_fall(report, walk, tmp_path):
    recording = load_recording(walk[1])
    for reason in ("fall", "fall", "stall", "stall", "stall", "requested"):
        recording.header["reason"] = reason
        save_recording(recording, tmp_path / "card" / RECORDINGS)
    names = [name.removeprefix("recordings/") for name in report()[1] if name.endswith(".npz")]
    assert [int(name[:6]) for name in names] == [6, 5, 4, 2]


def test_what_cannot_be_read_is_named_and_links_stay_inside_the_card(report, tmp_path, monkeypatch):
    root = Root(tmp_path / "card")
    (root.folder / RECORDINGS).mkdir(parents=True)
    (root.folder / RECORDINGS / "000001-fall.npz").write_text("cut off")
    os.mkfifo(root.locate(paths.STATE_DIR / "agent.env"))
    (tmp_path / "outside.toml").write_text("# of the workstation")
    root.locate(paths.UPPER_CONFIG).symlink_to(tmp_path / "outside.toml")
    shutil.rmtree(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    done, files = report("--json")
    assert files.keys() == {"report.html", "findings.json", "versions.json", "digests.json"}
    left_out = [Path(line.partition(":")[0]).name for line in json.loads(done.stdout)["left_out"]]
    assert left_out == ["agent.env", "journal.txt", "kernel.txt", "000001-fall.npz"]
    assert files["report.html"].count(b"Left out: ") == 4


def test_it_writes_to_a_pipe_and_refuses_what_is_no_file(report, tmp_path):
    assert "report.html" in unpacked(report(out="-")[0].stdout_bytes)
    os.mkfifo(tmp_path / "pipe")
    assert report(out=tmp_path / "pipe")[0].exit_code == report(out=tmp_path)[0].exit_code == 2
    done, _ = report(out=tmp_path / "pipe/report.tar.gz")
    assert done.exit_code == 1
    assert "report.tar.gz: cannot be written" in done.stderr


def test_a_plot_keeps_one_late_tick_among_many_and_breaks_at_a_gap():
    values = np.full(1550, 20.0)
    values[777], values[100:200], values[900] = 95, np.nan, np.inf
    points = envelope(np.arange(1550.0), values, 100)
    assert len(points) <= 200
    assert (777, 95) in points
    assert {value for _, value in points} == {20, 95, None}
