"""The command around the fit, which is replaced here by one that was made by hand."""

import json
from contextlib import ExitStack, nullcontext
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from duckboard import fit_robot
from duckboard.bodies.twin.figures_file import read_figures
from duckboard.cli.main import main
from duckboard.doctor.report.packing import packed
from duckboard.fit.live import LiveRobot
from duckboard.fit.repairs import present_origin
from duckboard.fit.result import Doubt
from duckboard.fit.store import standing_fit
from duckboard.model.file import read_model
from duckboard.policy.synthetic import write_synthetic
from duckboard.recording.file import encode_recording, keep_recording
from tests.support.agent import running_agent
from tests.support.fits import NOON, SOUND_FIT, TOO_SHORT, WEAK_KNEE, a_walk
from tests.support.policy_sets import only_walk
from tests.support.remote import HOST, admit_login, remote_login
from tests.support.rig import shared_gate

NEXT_WEEK = NOON + 7 * 86400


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
    keep_recording(a_fall(0, 20), Path("fall.npz"))
    other = write_synthetic(Path("gait.onnx"))
    assert "did not drive in fall.npz" in run("fall.npz", "--policy", other).stderr
    fits.append(SOUND_FIT)
    blamed = fit_robot("fall.npz").fall
    assert (blamed.blame, "pass --policy gait.onnx" in blamed.message) == ("cannot_tell", True)


def a_fall(start_s, seconds, path="/opt/robot/gait.onnx", digest="abc", **header):
    fall = a_walk(start_s, seconds, policies={"walk": {"path": path, "digest": digest}}, **header)
    fall.ticks["digest"] = np.full(50 * seconds, digest)
    fall.ticks["fallen"][-50:] = True
    return fall


@pytest.mark.parametrize(
    ("since", "verdict", "fell"),
    [
        (lambda: a_fall(100, 4), "cannot_tell", True),
        (lambda: a_fall(100, 4, wall_time=NEXT_WEEK), "cannot_tell", True),
        (lambda: a_walk(100, 8, wall_time=NEXT_WEEK), "cannot_tell", False),
        (lambda: a_fall(100, 20), "sound", True),
        (lambda: a_walk(100, 8), "sound", False),
        (lambda: a_walk(100, stepping=False, wall_time=NEXT_WEEK), "sound", False),
    ],
)
def test_an_earlier_walk_does_not_clear_a_robot_that_may_have_broken_since(
    fits, since, verdict, fell
):
    keep_recording(a_walk(reason="latest_walk", follows=0), Path("recordings/latest_walk.npz"))
    keep_recording(since(), Path("recordings/000001-requested.npz"))
    fits.append(SOUND_FIT)
    result = fit_robot(".")
    assert (result.verdict, bool(result.fall)) == (verdict, fell)
    assert result.fit.conclusive == (verdict == "sound")  # or it would clear a stored finding


def test_asking_again_and_again_does_not_push_the_fall_out(fits):
    keep_recording(a_fall(0, 20), Path("recordings/000001-fall.npz"))
    for number in range(2, 8):
        lying = a_walk(100 * number, 1, stepping=False)
        keep_recording(lying, Path(f"recordings/00000{number}-requested.npz"))
    fits.append(SOUND_FIT)
    assert fit_robot(".").fall.recording == "000001-fall.npz"


@pytest.mark.parametrize(("doubts", "blamed"), [((), "neither"), (TOO_SHORT.doubts, "cannot_tell")])
def test_a_few_strides_clear_the_robot_neither_of_a_fall_nor_on_the_page(
    fits, monkeypatch, doubts, blamed
):
    gait = write_synthetic(Path("gait.onnx"))
    keep_recording(a_fall(0, 3, digest=read_model(gait).digest), Path("fall.npz"))
    monkeypatch.setattr("duckboard.fit.blame.Gate", lambda: nullcontext(_NoFalls()))
    monkeypatch.setattr("duckboard.fit.page.ghost", lambda *_: None)
    fits.append(replace(SOUND_FIT, doubts=doubts))
    told = json.loads(run("fall.npz", "--json", "--html", "fit.html").stdout)
    assert told["fall"]["blame"] == blamed
    assert ("found no worn part" in Path("fit.html").read_text()) == (not doubts)


class _NoFalls:
    """The gate, but that no twin falls in a replay."""

    def __getattr__(self, name):
        return getattr(shared_gate(), name)

    def run(self, task, *_, **__):
        return [0] * len(task.twins)


@pytest.mark.slow
def test_the_policy_that_fell_is_fetched_through_ssh(monkeypatch):
    with remote_login() as login:
        gait = write_synthetic(login.folder / "a gait.onnx")
        with running_agent(login.folder / "robot", only_walk(gait)) as agent, ExitStack() as stack:
            admit_login(agent.socket)
            monkeypatch.setenv("PATH", login.env["PATH"])
            live = LiveRobot(stack, agent.socket, HOST, Path("state"))
            (named,) = live.recordings().recordings
            copy = live.fetch_policy(named.recording.header["policies"]["walk"]["path"])
            assert (copy != gait, copy.read_bytes()) == (True, gait.read_bytes())
            assert live.fetch_policy(str(login.folder / "absent.onnx")) is None
