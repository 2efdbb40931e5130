import gzip

import pytest
from msgspec.structs import replace

from duckboard.doctor.report.packing import packed
from duckboard.errors import Fault
from duckboard.fit import sources
from duckboard.fit.pooling import joined, pool
from duckboard.fit.sources import read_files
from duckboard.recording.file import encode_recording
from duckboard.recording.origin import Origin, Parts
from duckboard.recording.walks import walked_s
from tests.support.commands import CHECKOUT
from tests.support.fits import NOON, ONE_ROBOT, a_walk

WEEK_S = 7 * 86400
REPAIRED = replace(ONE_ROBOT, parts=Parts(replacements={"right_knee": 1}))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def pooled(**recordings):
        for name, recording in recordings.items():
            (tmp_path / name).write_bytes(encode_recording(recording))
        return pool(read_files(map(type(tmp_path), recordings)))

    return pooled


def archive(recordings):
    return packed({f"recordings/{name}.npz": encode_recording(r) for name, r in recordings.items()})


@pytest.fixture
def report(tmp_path):
    def pooled(recordings):
        (tmp_path / "report.tar.gz").write_bytes(archive(recordings))
        return pool(read_files([tmp_path / "report.tar.gz"]))

    return pooled


def names(named):
    return [each.name for each in named]


def test_no_tick_counts_twice(files):
    first = a_walk(0, 10)
    rebooted = a_walk(0, 5)
    rebooted.ticks["positions"][10:] += 0.01
    used = files(a=first, b=a_walk(15, 10), between=a_walk(8, 10), copy=first, c=rebooted).used
    assert list(map(walked_s, joined(used))) == [5, 25]


@pytest.mark.parametrize("other", [{"board": "b2"}, {"body": "sim"}])
def test_two_robots_are_refused(files, other):
    with pytest.raises(Fault, match="different robots"):
        files(a=a_walk(), b=a_walk(30, origin=replace(ONE_ROBOT, **other)))


@pytest.mark.parametrize(
    ("newer", "why"),
    [({"wall_time": NOON + WEEK_S}, "another day"), ({"origin": REPAIRED}, "before a repair")],
)
def test_an_older_state_is_left_out_and_named(files, newer, why):
    pooled = files(old=a_walk(), new=a_walk(100, **newer))
    (note,) = pooled.notes
    assert (names(pooled.used), "old" in note, why in note) == (["new"], True, True)


def test_rolling_is_no_walk(files):
    pooled = files(feet=a_walk(), wheels=a_walk(100, mode="roller"))
    assert (names(pooled.used), "rollers" in pooled.notes[0]) == (["feet"], True)


def test_a_loop_too_fast_to_replay_is_refused_and_costs_a_report_only_itself(files, report):
    fastest, too_fast = a_walk(), a_walk(100)
    fastest.header["hz"], too_fast.header["hz"] = 200, 201
    with pytest.raises(Fault, match="201 Hz"):
        files(a=too_fast)
    pooled = report({"000001-requested": fastest, "000002-requested": too_fast})
    assert (names(pooled.used), "201 Hz" in pooled.notes[0]) == (["000001-requested.npz"], True)


def test_recordings_that_name_no_board_are_pooled_with_a_note(files):
    pooled = files(a=a_walk(origin=Origin(body="bus")), b=a_walk(100))
    assert (names(pooled.used), len(pooled.notes)) == (["b", "a"], 1)


def test_a_report_gives_its_last_walk_whatever_the_clock_said(report):
    pooled = report(
        {
            "000003-requested": a_walk(300, stepping=False, wall_time=5.0),
            "000002-stall": a_walk(100, wall_time=NOON + 1000),
            "latest_walk": a_walk(200, reason="latest_walk", follows=2),
            "early_walk": a_walk(reason="early_walk", wall_time=NOON - WEEK_S),
        }
    )
    assert (names(pooled.used), pooled.early.name) == (["latest_walk.npz"], "early_walk.npz")


def test_a_walk_is_not_compared_with_itself(report):
    both = {name: a_walk(reason=name) for name in ("early_walk", "latest_walk")}
    assert report(both).early is None


def test_a_report_after_a_repair_does_not_use_the_walk_before_it(report):
    idle = a_walk(300, stepping=False, origin=REPAIRED)
    pooled = report({"000003-requested": idle, "latest_walk": a_walk(follows=2)})
    assert names(pooled.used) == ["000003-requested.npz"]
    assert "before a repair" in pooled.notes[0]


@pytest.mark.parametrize("release", ["bc14dbd", "2a38365"])
def test_the_recordings_of_each_release_open(release):
    state_dir = CHECKOUT / "tests/compatibility" / release / "robot/var/lib/robot/duckboard"
    gathered = read_files([state_dir])
    assert names(gathered.recordings) == ["000002-requested.npz", "000001-requested.npz"]
    assert joined(pool(gathered).used)


def test_an_archive_that_a_browser_unzipped_opens_and_a_bad_member_costs_only_itself(tmp_path):
    good = encode_recording(a_walk())
    members = {"000001-fall.npz": good[:99], "000002-stall.npz": good, "._000002-stall.npz": b""}
    (tmp_path / "report.tar").write_bytes(gzip.decompress(packed(members)))
    pooled = pool(read_files([tmp_path / "report.tar"]))
    assert names(pooled.used) == ["000002-stall.npz"]
    assert ["000001-fall.npz" in note for note in pooled.notes] == [True]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: archive({"000001-fall": a_walk()})[:-200], "cut off or damaged"),
        (lambda: gzip.compress(b"no tar"), "cut off or damaged"),
        (lambda: gzip.compress(bytes(1 << 20)) * 5000, "unpacks to over 64 MiB"),
        (lambda: packed({str(n): b"" for n in range(201)}), "over 200 files"),
        (lambda: packed({"findings.json": b"{}"}), "holds no recording"),
        (lambda: b"", "not a recording"),
    ],
)
def test_bad_input_is_named(tmp_path, content, words):
    (tmp_path / "given").write_bytes(content())
    with pytest.raises(Fault, match=words):
        read_files([tmp_path / "given"])


def test_memory_is_bounded_over_all_recordings(report, monkeypatch):
    monkeypatch.setattr(sources, "MOST_ARRAY_BYTES", 1_000_000)
    with pytest.raises(Fault, match="one recording too many"):
        report({"000001-fall": a_walk(), "000002-fall": a_walk()})
