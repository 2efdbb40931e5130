"""The vet book, as the agent keeps it and as `duckboard vetbook` shows it."""

import json
import math
from types import SimpleNamespace

import pytest

from duckboard import paths, robot
from duckboard.agent.vetbook.keeper import SAVE_S, kept_at
from duckboard.bodies.body import Vitals
from duckboard.bodies.twin.body import TwinBody
from duckboard.protocol.requests import RpcError
from duckboard.recording import vetbook
from tests.support.policy_sets import only_walk
from tests.support.recordings import run
from tests.support.rig import Rig

# As robotd leaves it, with fields from a release that we do not know.
STOCK = {
    "schema": 1,
    "opened": 5,
    "shared": {"gallery": True},
    "life": {"powered_s": 100.0, "falls": 2, "pets": 7, "lows": {"closest_mm": 40.0}},
    "motors": [{"id": 23, "joint": "left_knee", "colour": "red", "wear": {"torqued_s": 7200.0}}],
    "events": [{"at": 5, "kind": "opened", "text": "x", "by": "factory"}],
    "last_version": "0.23.1",
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state/vetbook.json"


def live(rig, seconds, **twist):
    for _ in range(seconds):
        rig.tick(50, **twist)
        rig.agent.vetbook.watch()
        rig.agent.vetbook._worker.submit(int).result()


def test_robotds_book_goes_on_with_the_fields_that_we_do_not_know(tmp_path, path):
    path.write_text(json.dumps(STOCK))
    rig = Rig(tmp_path)
    rig.enable()
    live(rig, 4, vx=0.2)
    rig.agent.close()
    book = json.loads(path.read_text())
    life, knee = book["life"], vetbook.motor(book, 23)
    assert (book["shared"], life["pets"], knee["colour"]) == ({"gallery": True}, 7, "red")
    assert book["events"][0] == STOCK["events"][0]
    assert life["powered_s"] == pytest.approx(100 + rig.now - 1000, abs=0.05)
    assert life["walking_s"] == pytest.approx(4, abs=0.2)
    assert knee["wear"]["torqued_s"] == pytest.approx(7206, abs=0.5)
    assert knee["wear"]["travel_rad"] > 0
    assert [life[key] for key in ("falls", "starts", "updates")] == [2, 1, 1]
    assert {type(life[key]) for key in ("falls", "boots", "pickups", "bus_drops")} == {int}
    assert sorted(motor["id"] for motor in book["motors"]) == sorted(robot.SERVO_IDS)


def test_it_is_written_once_a_minute_and_keeps_a_note_that_a_command_wrote(tmp_path, path):
    rig = Rig(tmp_path)
    live(rig, 1)
    assert run("vetbook", "--state-dir", path.parent, "--note", "new feet").exit_code == 0
    written = path.read_bytes()
    live(rig, 5)
    assert path.read_bytes() == written
    assert rig.call("robot.vetbook")["life"]["powered_s"] == pytest.approx(6, abs=0.05)
    rig.now += SAVE_S
    live(rig, 1)
    book = json.loads(path.read_text())
    assert (book["events"][-1]["text"], book["life"]["powered_s"] > 6) == ("new feet", True)


def test_a_fall_heat_and_a_trip_are_each_counted_once(tmp_path):
    rig = Rig(tmp_path)
    rig.enable()
    temps = tuple(65.0 if name == "left_knee" else 30.0 for name in robot.JOINT_NAMES)
    rig.body.sample.gravity[:] = 1, 0, 0
    live(rig, 1)
    rig.body.read_vitals = lambda: Vitals(7.4, temps, {23: ("overload",)})
    live(rig, 5)
    book = rig.call("robot.vetbook")
    knee, ankle = (vetbook.motor(book, servo)["wear"] for servo in (23, 24))
    assert (book["life"]["falls"], knee["trips"]["overload"], knee["hottest_c"]) == (1, 1, 65)
    assert (knee["hot_s"] > 3, ankle["hot_s"], ankle["trips"]["overload"]) == (True, 0, 0)


def test_other_daemons_tallies_add_and_their_records_keep_the_extreme(tmp_path):
    rig = Rig(tmp_path)
    for value in (2, 5, 3):
        rig.call("robot.vetbookTally", tallies={"highway": value}, highs={"a": value})
        rig.call("robot.vetbookTally", lows={"b": value - 2})
    life = rig.call("robot.vetbook")["life"]
    assert (life["tallies"], life["highs"], life["lows"]) == ({"highway": 10}, {"a": 5}, {"b": 0})
    with pytest.raises(RpcError, match="photos"):
        rig.call("robot.vetbookTally", tallies={"photos": "two"})


@pytest.mark.parametrize("text", ["", " \n", "x" * 1001, "\ud800"], ids=ascii)
def test_a_note_that_robotd_could_not_keep_is_refused(tmp_path, text):
    assert Rig(tmp_path).call("robot.vetbookNote", text=text)["code"] == "vetbook.bad_note"


@pytest.mark.parametrize(
    "content", ['{"schema": 1, "li', '{"life": {"falls": "many"}}', '{"life": {"fallen_s": 1e999}}']
)
def test_a_damaged_book_is_named_and_kept_aside_and_the_agent_runs(tmp_path, path, content, caplog):
    path.write_text(content)
    assert "vetbook.json: is damaged" in run("vetbook", "--state-dir", path.parent).stderr
    rig = Rig(tmp_path)
    live(rig, 2)
    assert rig.health()["healthy"]
    assert path.with_name("vetbook.json.damaged-1").read_text() == content
    assert "vetbook.json.damaged-1" in caplog.text
    assert "vetbook.json.damaged-1" in run("vetbook", "--state-dir", path.parent).stdout


def test_a_newer_book_is_left_as_it_is(tmp_path, path):
    path.write_text('{"schema": 2}')
    answer = Rig(tmp_path).call("robot.vetbookNote", text="new feet")
    assert (answer["accepted"], "version 2" in answer["reason"]) == (False, True)
    assert path.read_text() == '{"schema": 2}'


def test_only_a_real_robot_in_its_own_folder_gets_the_robots_book(tmp_path):
    real = SimpleNamespace(real=True, pseudo_terminal=False)
    emulated = SimpleNamespace(real=True, pseudo_terminal=True)
    fake = SimpleNamespace(real=False, pseudo_terminal=False)
    assert str(kept_at(paths.STATE_DIR, real)) == "/var/lib/robot/vetbook.json"
    assert kept_at(tmp_path, real) == kept_at(tmp_path, fake) == tmp_path / "vetbook.json"
    assert kept_at(paths.STATE_DIR, fake) is kept_at(paths.STATE_DIR, emulated) is None
    assert kept_at(paths.STATE_DIR.parent, real) is None


def test_a_replaced_servo_starts_from_zero_and_the_screen_shows_it(path):
    path.write_text(json.dumps(STOCK))
    vetbook.update_book(path, lambda book: vetbook.replace_servo(book, 23))
    knee = vetbook.motor(json.loads(path.read_text()), 23)
    assert (knee["wear"]["torqued_s"], knee["retired"][0]["wear"]["torqued_s"]) == (0, 7200)
    shown = run("vetbook", "--state-dir", path.parent, "--note", "\x1b[2J").stdout
    assert "servo 23 (left_knee) was replaced after 2.0 h" in shown
    assert "\\x1b[2J" in shown


@pytest.mark.slow
def test_the_distance_is_what_the_twin_walked(tmp_path, shared):
    body = TwinBody()
    rig = Rig(tmp_path, only_walk(shared / "trained/walk.onnx"), body=body)
    rig.enable()
    live(rig, 6, vx=0.25)
    walked = math.hypot(*body.twin.trunk[:2])
    assert walked > 0.5
    assert rig.call("robot.vetbook")["life"]["distance_m"] == pytest.approx(walked, rel=0.1)
