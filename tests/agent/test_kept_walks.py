import pytest
from msgspec import to_builtins

from duckboard.agent.loop import kept_walks
from duckboard.bodies.bus.calibration import Calibration, write_calibration
from duckboard.fit.repairs import present_origin
from duckboard.fit.store import standing_fit
from duckboard.recording import file
from duckboard.recording.file import KEPT_WALKS, keep_recording, load_recording, save_recording
from duckboard.recording.walks import walked_s
from tests.support.fits import SOUND_FIT, TOO_SHORT, WEAK_KNEE, a_walk, store
from tests.support.recordings import record, saved
from tests.support.rig import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_walks, "GOOD_S", 2.0)
    monkeypatch.setattr(kept_walks, "WRITE_EVERY_S", 20.0)
    rig = Rig(tmp_path)
    rig.enable()
    return rig


def drive(rig, seconds, vx=0.2, stepping=True):
    for _ in range(5 * seconds):
        rig.body.sample.velocities[:] = bool(vx) and stepping
        rig.labels(10, vx=vx)
        rig.agent.recorder.watch()
        saved(rig)


def stroll(rig, **how):
    drive(rig, 3, **how)
    drive(rig, 2, vx=0.0)


def kept(rig):
    """When the early and the latest walk end."""
    files = (rig.folder / "state/recordings" / name for name in KEPT_WALKS)
    return [load_recording(each).ticks["time_s"][-1] if each.exists() else None for each in files]


def test_a_walk_is_kept_once_it_ends_and_the_next_waits_in_memory(rig):
    stroll(rig, stepping=False)
    assert kept(rig) == [None, None]
    stroll(rig)
    early, first = kept(rig)
    assert early == first
    assert walked_s(load_recording(rig.folder / "state/recordings/latest_walk.npz")) > 2
    stroll(rig)
    assert kept(rig) == [early, first]
    drive(rig, 16, vx=0.0)
    assert kept(rig) == [early, pytest.approx(first + 5)]
    assert saved(rig) == []


@pytest.mark.parametrize("ask", [record, lambda rig: rig.agent.recorder.close()])
def test_a_request_or_a_stop_writes_even_a_walk_that_goes_on(rig, ask):
    stroll(rig)
    drive(rig, 3)
    ask(rig)
    early, latest = kept(rig)
    assert latest > early


def test_after_a_repair_the_early_walk_is_the_first_with_no_finding(rig):
    def walk_and_keep():
        stroll(rig)
        record(rig)
        return kept(rig)

    early, _ = walk_and_keep()
    write_calibration(rig.folder / "state", Calibration(measured_at="today"))
    store(rig.folder / "state", WEAK_KNEE, "fake")
    assert walk_and_keep()[0] == early
    store(rig.folder / "state", SOUND_FIT, "fake")
    early, latest = walk_and_keep()
    assert early == latest
    assert walk_and_keep()[0] == early


def test_kept_walks_count_against_the_cap_and_outlast_the_others(tmp_path, monkeypatch):
    walk = a_walk(seconds=1)
    for name in KEPT_WALKS:
        keep_recording(walk, tmp_path / name)
    monkeypatch.setattr(file, "FOLDER_BYTES", 4 * (tmp_path / KEPT_WALKS[0]).stat().st_size)
    for _ in range(4):
        save_recording(walk, tmp_path)
    names = sorted(each.name for each in tmp_path.iterdir())
    assert names == ["000003-requested.npz", "000004-requested.npz", *KEPT_WALKS]


def test_the_agent_stores_only_a_telling_fit_of_its_own_body(rig):
    def answer(fit, body):
        origin = present_origin(rig.folder / "state", body)
        return rig.call("duckboard.storeFit", **to_builtins({"fit": fit, "origin": origin}))

    health = rig.health()
    assert answer(WEAK_KNEE, "fake")["accepted"]
    assert not answer(TOO_SHORT, "fake")["accepted"]
    assert not answer(SOUND_FIT, "bus")["accepted"]
    assert standing_fit(rig.folder / "state", "fake").findings == WEAK_KNEE.findings
    # An update watches the health, and must not be rolled back for a worn knee.
    assert rig.health() == health
