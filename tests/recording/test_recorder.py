import itertools
import json
import socket

import numpy as np
import pytest

from duckboard.model.file import read_model
from duckboard.policy.synthetic import write_synthetic
from duckboard.recording.falls import falls_in
from duckboard.recording.file import load_recording
from duckboard.recording.ring import CHECKPOINT_BYTES
from duckboard.recording.vetbook import motor, update_book
from tests.support.agent import running_agent
from tests.support.policy_sets import only_walk
from tests.support.recordings import record, run, saved, sway, watch
from tests.support.rig import Rig
from tests.support.robotd import stock_robotd

UPRIGHT, ON_ITS_FACE = (0, 0, -1), (1, 0, 0)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, only_walk(write_synthetic(tmp_path / "walk.onnx")))
    rig.enable()
    return rig


def fall_and_get_up(rig):
    rig.body.sample.gravity[:] = ON_ITS_FACE
    watch(rig, 20)
    rig.body.sample.gravity[:] = UPRIGHT
    return [path.name for path in watch(rig, 100)]


def test_a_recording_holds_the_last_30_s_as_the_tick_saw_them(rig):
    sway(rig, 1700, vx=0.2)
    last = rig.tick(vx=0.2)[0]
    recording = load_recording(record(rig))
    ticks, digest = recording.ticks, read_model(rig.folder / "walk.onnx").digest
    assert ticks["time_s"][-1] == rig.now
    assert 30 <= ticks["time_s"][-1] - ticks["time_s"][0] <= 31
    assert np.diff(ticks["time_s"]) == pytest.approx(0.02)
    assert ticks["observations"][-1].tolist() == np.float32(rig.observation).tolist()
    assert ticks["targets"][-1].tolist() == np.float32(last["targets"]).tolist()
    assert ticks["observations"][1:, 34:48].tolist() == ticks["actions"][:-1].tolist()
    assert (set(ticks["digest"]), set(ticks["label"])) == ({digest}, {"walk"})
    assert recording.header["policies"]["walk"]["digest"] == digest


def test_a_fall_is_saved_with_its_aftermath_and_a_quiet_walk_is_not(rig):
    assert watch(rig, 100, vx=0.2) == []
    assert fall_and_get_up(rig) == ["000001-fall.npz"]
    ticks = load_recording(saved(rig)[0]).ticks
    assert ticks["time_s"][-1] - ticks["time_s"][ticks["fallen"]][0] == pytest.approx(1, abs=0.03)
    assert len(watch(rig, 600)) == 1


@pytest.mark.parametrize("method", ["robot.rest", "robot.relax"])
def test_lying_down_as_told_is_no_fall_and_hides_no_later_one(rig, method):
    rig.call(method)
    watch(rig, 150)
    fall_and_get_up(rig)
    lying = load_recording(record(rig))
    assert (lying.ticks["fallen"].any(), falls_in(lying)) == (True, [])
    rig.enable()
    watch(rig, 50)
    rig.body.sample.gravity[:] = ON_ITS_FACE
    rig.labels(20)
    assert [fall.doing for fall in falls_in(load_recording(record(rig)))] == ["walk"]
    assert [fall.doing for fall in falls_in(load_recording(watch(rig, 60)[-1]))] == ["walk"]


@pytest.mark.slow
def test_a_run_of_falls_is_saved_at_its_first_and_the_rest_are_counted(rig):
    for _ in range(3):
        assert fall_and_get_up(rig) == ["000001-fall.npz"]
        watch(rig, 600)
    status = rig.call("duckboard.status")
    assert (status["falls"], status["falls_in_run"]) == (3, 3)
    assert len(watch(rig, 900)) == 1
    assert fall_and_get_up(rig) == ["000001-fall.npz", "000002-fall.npz"]
    status = rig.call("duckboard.status")
    assert (status["falls"], status["falls_in_run"]) == (4, 1)


def test_a_failed_step_is_saved_with_the_observation_that_caused_it(rig):
    rig.body.sample.gyro[0] = np.nan
    watch(rig, 1)
    rig.body.sample.gyro[0] = 0
    (path,) = watch(rig, 60)
    recording = load_recording(path)
    assert path.name == "000001-failed_step.npz"
    assert np.isnan(recording.ticks["observations"][recording.ticks["failed"], 0]).tolist() == [1]
    assert "gyro block" in recording.header["step_error"]


def test_a_stall_is_saved_even_if_the_agent_stops_at_once(rig):
    count = itertools.count()

    def sleep(seconds):
        turn = next(count)
        rig.now += 2 if turn == 3 else seconds
        rig.loop.stopping = turn == 6

    rig.loop.run(sleep)
    rig.agent.recorder.close()
    outage, path = sorted((rig.folder / "state/recordings").iterdir())
    assert (outage.name, path.name) == ("000001-outage.npz", "000002-stall.npz")
    assert np.diff(load_recording(path).ticks["time_s"]).max() == pytest.approx(2)


def test_a_folder_that_cannot_be_written_is_reported_until_it_can(rig):
    (rig.folder / "state").mkdir(exist_ok=True)
    (rig.folder / "state/recordings").write_text("a file is in the way")
    answer = rig.call("duckboard.record")
    assert (answer["accepted"], answer["fault"]["blame"]) == (False, "robot")
    assert "cannot be saved" in rig.call("duckboard.status")["recorder_error"]
    (rig.folder / "state/recordings").unlink()
    assert record(rig).exists()
    assert rig.call("duckboard.status")["recorder_error"] is None


@pytest.mark.parametrize("state_bytes", [2048, CHECKPOINT_BYTES // 5])
def test_checkpoints_stay_within_their_cap_and_reach_back(rig, state_bytes):
    ring, mark = rig.loop.ring, tuple(rig.loop.ring.mark(0))
    state = np.zeros(state_bytes // 4, np.float32)
    for _ in range(4000):
        ring.append(mark)
        state[0] = ring.count
        ring.checkpoint(state)
    recording = ring.snapshot({})
    first = ring.count - len(recording.ticks["time_s"])
    assert sum(state.nbytes for state in recording.checkpoints.values()) <= CHECKPOINT_BYTES
    assert min(recording.checkpoints) <= (50 if state_bytes == 2048 else 350)
    assert all(state[0] == first + row + 1 for row, state in recording.checkpoints.items())


def test_record_prints_the_file_that_a_running_agent_saved(tmp_path):
    with running_agent(tmp_path, only_walk(write_synthetic(tmp_path / "walk.onnx"))) as agent:
        folder = agent.state_dir / "recordings"
        assert run("record", "--socket", agent.socket).stdout == f"{folder}/000001-requested.npz\n"
        answer = json.loads(run("record", "--json", "--socket", agent.socket).stdout)
    assert answer["path"] == f"{folder}/000002-requested.npz"
    assert set(load_recording(folder / "000002-requested.npz").ticks["label"]) == {"held"}


def test_record_says_that_robotd_has_no_recorder(socket_path):
    with stock_robotd(socket_path):
        done = run("record", "--socket", socket_path)
    assert done.exit_code == 1
    assert "has no flight recorder" in done.stderr


def test_a_recording_names_its_robot_and_each_servos_wear_unless_the_book_is_damaged(rig):
    book = rig.folder / "state/vetbook.json"
    update_book(book, lambda book: motor(book, 23)["wear"].update(hot_s=90.0))
    header = load_recording(record(rig)).header
    assert header["robot"] == socket.gethostname()
    assert (header["motors"][3]["joint"], header["motors"][3]["wear"]["hot_s"]) == ("left_knee", 90)
    book.write_text("{")
    assert load_recording(record(rig)).header["motors"] == []
