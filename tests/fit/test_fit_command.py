"""The command around the fit, which is replaced here by one that was made by hand."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from duckboard import fit_robot
from duckboard.bodies.twin.figures_file import read_figures
from duckboard.cli.main import main
from duckboard.doctor.report.packing import packed
from duckboard.fit.repairs import present_origin
from duckboard.fit.result import Doubt
from duckboard.fit.store import standing_fit
from duckboard.policy.synthetic import write_synthetic
from duckboard.recording.file import encode_recording, keep_recording
from tests.support.fits import SOUND_FIT, TOO_SHORT, WEAK_KNEE, a_walk


@pytest.fixture
def fits(tmp_path, monkeypatch):
    """What the next fits will give. One more than these is an error."""
    coming = []
    monkeypatch.setattr("duckboard.fit.api.fit_recordings", lambda *_: coming.pop(0))
    monkeypatch.chdir(tmp_path)
    keep_recording(a_walk(), tmp_path / "walk.npz")
    return coming


def run(*args):
    words = ["fit", "--socket=none", "--state-dir=state", *map(str, args)]
    return CliRunner().invoke(main, words, catch_exceptions=False)


def test_a_finding_comes_first_and_its_figures_are_what_trial_reads(fits):
    fits += [WEAK_KNEE] * 2
    done = run("walk.npz", "--out", "duck.json")
    assert (done.exit_code, read_figures(Path("duck.json"))) == (1, WEAK_KNEE.figures)
    assert done.stdout.startswith("finding: right_knee has weak")
    for words in "31.0 mrad", "8.0 on the fitted", "right_knee 0.40±0.02", "0.36 to 1 covers":
        assert words in done.stdout
    document = json.loads(run("walk.npz", "--json").stdout)
    assert (document["ok"], document["verdict"], document["stored"]) == (False, "fault", None)
    assert document["findings"][0].keys() >= {"id", "joint", "message", "evidence", "repair"}
    assert not Path("state").exists()


@pytest.mark.parametrize(
    ("fit", "verdict", "opening"),
    [
        (SOUND_FIT, "sound", "No fault"),
        (TOO_SHORT, "cannot_tell", "Cannot tell"),
        (replace(SOUND_FIT, good=False), "cannot_tell", "Cannot tell"),
        (
            replace(SOUND_FIT, doubts=(Doubt("hardly_moved", "left_knee", "", ""),)),
            "cannot_tell",
            "Cannot tell",
        ),
    ],
)
def test_cannot_tell_never_reads_as_sound(fits, fit, verdict, opening):
    fits += [fit] * 2
    done = run("walk.npz")
    assert (done.exit_code, done.stdout.startswith(opening)) == (0, True)
    assert fit_robot("walk.npz").verdict == verdict


def test_the_usual_twin_is_never_written_as_fitted(fits):
    fits.append(TOO_SHORT)
    done = run("walk.npz", "--json", "--out", "duck.json")
    assert (done.exit_code, json.loads(done.stdout)["figures"]) == (1, None)
    assert not Path("duck.json").exists()


@pytest.mark.parametrize(
    "words",
    [
        "walk.npz --out walk.npz",
        "walk.npz --html walk.npz",
        "named.json --out ./named.json",
        "walk.npz --out absent/duck.json",
        "walk.npz --out both --html both",
        "walk.npz --host duck",
    ],
)
def test_a_slip_is_refused_before_any_work(fits, words):
    Path("named.json").write_bytes(content := Path("walk.npz").read_bytes())
    assert run(*words.split()).exit_code == 2
    assert Path("walk.npz").read_bytes() == Path("named.json").read_bytes() == content


def test_a_report_shows_what_has_changed(fits):
    walks = {"early_walk": 0, "latest_walk": 100}
    members = {f"{name}.npz": encode_recording(a_walk(s, reason=name)) for name, s in walks.items()}
    Path("report.tar.gz").write_bytes(packed(members))
    fits += [WEAK_KNEE, SOUND_FIT]
    assert "right_knee strength: 1.00 -> 0.40" in run("report.tar.gz").stdout


def test_with_no_agent_the_kept_walk_is_fitted_and_only_a_telling_fit_is_stored(fits):
    assert "give recordings or a report" in run().stderr
    state_dir = Path("state")
    walk = a_walk(origin=present_origin(state_dir, "bus"))
    keep_recording(walk, state_dir / "recordings/latest_walk.npz")
    fits += [WEAK_KNEE, replace(SOUND_FIT, doubts=TOO_SHORT.doubts), SOUND_FIT]
    assert "Stored on the robot" in run().stdout
    assert "not stored" in run().stdout
    assert run(state_dir / "recordings/latest_walk.npz").exit_code == 0
    assert standing_fit(state_dir, "bus").findings == WEAK_KNEE.findings


def test_a_fall_asks_for_its_own_policy_and_takes_no_other(fits):
    fall = a_walk(policies={"walk": {"path": "/opt/robot/gait.onnx", "digest": "abc"}})
    fall.ticks["digest"][:], fall.ticks["fallen"][900:] = "abc", True
    keep_recording(fall, Path("fall.npz"))
    other = write_synthetic(Path("gait.onnx"))
    assert "did not drive in fall.npz" in run("fall.npz", "--policy", other).stderr
    fits.append(SOUND_FIT)
    blamed = fit_robot("fall.npz").fall
    assert (blamed.blame, "pass --policy gait.onnx" in blamed.message) == ("cannot_tell", True)
