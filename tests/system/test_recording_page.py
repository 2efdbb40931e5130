"""The twin's fall in Chromium: in a report from a card with a real journal, and on its own page."""

import json

import numpy as np
import pytest

from duckboard import paths, robot
from duckboard.bodies.twin.body import TwinBody
from duckboard.bodies.twin.figures import NOMINAL
from duckboard.fit.page import fit_page
from duckboard.fit.result import Estimate, Fit
from duckboard.pages.recording import recording_page
from duckboard.recording.falls import falls_in
from duckboard.recording.file import load_recording
from duckboard.recording.vetbook import motor, new_book, update_book
from duckboard.robot.kinematics import Pose, from_angles, link_poses, multiply, yaw_of
from duckboard.servos.wear import worn
from duckboard.text import printable
from tests.support.browser import browser
from tests.support.commands import duckboard
from tests.support.policy_sets import only_walk
from tests.support.recordings import watch
from tests.support.reports import HOSTILE, JOURNAL, leaks, plant_card, unpacked
from tests.support.rig import Rig
from tests.support.waiting import wait_for
from tools.host import debian
from tools.host.programs import require, run

# For each line of the plots on show, the top and the height as drawn, and its share of the width.
LINES = """Object.fromEntries([...document.querySelectorAll("[data-column]")].map(path => {
  const { y, height, width } = path.getBBox(), visible = getComputedStyle(path).stroke != "none";
  return [path.dataset.column, [y, height, visible * width / path.parentNode.clientWidth]];
}))"""
LEGS = [joint for joint in robot.JOINT_NAMES if joint.startswith(("left", "right"))]


def write_journal(card, scratch):
    """With systemd's own importer, which is unpacked and not installed."""
    packages = debian.download(["systemd-journal-remote"], debian.host_arch(), dependencies=True)
    debian.extract(packages, scratch)
    (loader,) = scratch.glob("usr/lib/*-linux-gnu/ld-linux-*.so.*")
    entries = [("duckboard.service", line) for line in JOURNAL] + [("ssh.service", "not ours")]
    export = "".join(
        f"__REALTIME_TIMESTAMP={1_700_000_000_000_000 + n}\n__MONOTONIC_TIMESTAMP={n + 1}\n"
        f"_BOOT_ID={'1' * 32}\n_SYSTEMD_UNIT={unit}\nMESSAGE={line}\n\n"
        for n, (unit, line) in enumerate(entries)
    )
    (card / "var/log/journal").mkdir(parents=True)
    run(
        *(loader, "--library-path", f"{loader.parent}:{loader.parent}/systemd"),
        scratch / "usr/lib/systemd/systemd-journal-remote",
        *(f"--output={card}/var/log/journal/system.journal", "--compress=no", "-"),
        stdin=export,
    )


def fall_on_a_dead_knee(shared, folder):
    body = TwinBody()
    rig = Rig(folder, only_walk(shared / "trained/walk.onnx"), body=body)
    watch(rig, 1)  # the recorder notes temperatures from its first look
    rig.enable()
    watch(rig, 300, vx=0.2)
    body.twin.set_torque([name != "left_knee" for name in robot.JOINT_NAMES])
    return watch(rig, 200, vx=0.2)[0]


@pytest.fixture(scope="module")
def fall(shared, tmp_path_factory):
    return fall_on_a_dead_knee(shared, tmp_path_factory.mktemp("fall"))


def age_a_knee(book):
    motor(book, 23)["wear"].update(torqued_s=45_000.0, hottest_c=71.0)


@pytest.fixture(scope="module")
def files(fall, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    card = plant_card(folder / "card", fall)
    (card / "etc/hostname").write_text(HOSTILE)
    update_book(card / "var/lib/robot/vetbook.json", age_a_knee)
    finding = {"id": "joint.weak", "severity": "failed", "message": "left_knee is weak"}
    selftest = {"schema_version": 1, "ok": False, "findings": [finding]}
    paths.Root(card).locate(paths.STATE_DIR / "selftest.json").write_text(json.dumps(selftest))
    require("journalctl", "systemd")
    write_journal(card, tmp_path_factory.mktemp("importer"))
    assert duckboard("report", "--root", card, "--out", folder / "report.tar.gz").returncode == 0
    return unpacked((folder / "report.tar.gz").read_bytes())


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as chromium:
        yield chromium


@pytest.fixture
def show(chromium, tmp_path):
    def show(html, width=1200):
        (tmp_path / "page.html").write_text(html, "utf-8")
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        chromium.call("Emulation.setDeviceMetricsOverride", **size)
        chromium.open(tmp_path / "page.html")
        return chromium

    yield show
    assert chromium.complaints == []
    assert chromium.requests == [(tmp_path / "page.html").as_uri()]


@pytest.fixture
def report(files, show):
    return show(files["report.html"].decode())


def text(page, selector):
    return page.evaluate(f"document.querySelector({selector!r}).innerText")


def choose(page, selector, value):
    page.evaluate(f"""(control => {{
      control.value = "{value}";
      return ["input", "change"].map(name => control.dispatchEvent(new Event(name)));
    }})(document.querySelector({selector!r}))""")


def click(page, selector):
    page.evaluate(f"document.querySelector({selector!r}).click(), 0")


def test_the_cards_journal_is_in_the_archive_and_no_planted_secret_is(files):
    lines = files["journal.txt"].decode().splitlines()
    assert [line.split(": ", 1)[1] for line in lines][::3] == ["joined with [redacted]", JOURNAL[3]]
    assert (len(lines), leaks(files)) == (4, set())


def test_the_report_opens_on_the_fall_blames_no_joint_and_points_to_fit(report):
    assert "It fell" in text(report, "#happened .fall")
    assert "duckboard fit report.tar.gz" in text(report, "#next")
    assert "left_knee is weak" in text(report, "#selftest")
    assert "left_knee\t23\t12.5\t0\t0.00\t71\t" in text(report, "#wear")
    lines = report.evaluate(LINES)
    assert {*LEGS, "ahead asked", "ahead done", "tilt", "volts", "period"} <= lines.keys()
    assert all(lines[column][2] > 0.7 for column in (*LEGS, "tilt", "volts", "period"))


def test_text_from_a_file_name_a_log_and_a_recording_stays_text(report):
    for place in ("#findings", "#journal", "#happened", "#robot"):
        assert printable(HOSTILE) in text(report, place)
    assert report.evaluate("document.querySelectorAll('img, a').length") == 0


def test_a_motions_name_stays_text_and_the_page_names_the_robot_and_its_wear(fall, show):
    recording, name = load_recording(fall), "</script><img src=x>'\""
    recording.ticks["label"] = np.full(len(recording.ticks["label"]), name)
    age_a_knee(book := new_book())
    recording.header.update(robot=HOSTILE, motors=book["motors"])
    page = show(recording_page(name, recording))
    assert text(page, "output").endswith(name)
    assert text(page, "h1") == f"{printable(HOSTILE)} {name}"
    assert "left_knee\t23\t12.5\t" in text(page, "#wear")


def test_mirrored_legs_draw_one_line_and_all_joints_share_a_scale(fall, show):
    recording = load_recording(fall)
    wave = np.sin(10 * recording.ticks["time_s"])[:, None] * [0.05, 0.1, 0.2, 0.4, 0.3]
    left = robot.HOME_POSE[:5] + wave
    recording.ticks["positions"][:, :5], recording.ticks["positions"][:, 10:] = left, -left
    lines = show(recording_page("a", recording)).evaluate(LINES)
    assert [lines[joint] for joint in LEGS[:5]] == [lines[joint] for joint in LEGS[5:]]
    heights = np.array([lines[joint][1] for joint in LEGS[:5]])
    assert heights / heights[3] == pytest.approx([1 / 8, 1 / 4, 1 / 2, 1, 3 / 4], abs=0.01)


def test_the_reader_moves_and_widens_the_span_and_plays(fall, show):
    page = show(recording_page("a", load_recording(fall)))

    def seconds_marked():
        marks = "[...document.querySelectorAll('[data-plot=knee] text')].map(t => t.textContent)"
        seconds = [float(mark[:-2]) for mark in page.evaluate(marks) if mark.endswith(" s")]
        return min(seconds), max(seconds)

    choose(page, ".timeline input", 3.5)
    assert seconds_marked() == (2, 5)
    choose(page, ".span", 1)
    assert seconds_marked() == (3, 4)
    assert "left_knee target" not in page.evaluate(LINES)
    click(page, "[name=target]")
    assert "left_knee target" in page.evaluate(LINES)
    click(page, "details:has(.currents) summary")
    wait_for(lambda: "left_knee current" in page.evaluate(LINES))
    click(page, ".play")
    wait_for(lambda: seconds_marked()[0] >= 4)


def test_the_duck_has_the_recorded_pose_upright_and_then_down(fall, show):
    recording = load_recording(fall)
    ticks, page = recording.ticks, show(recording_page("a", recording))
    top = "-document.querySelector('.side [data-part=head]').getBoundingClientRect().top"
    leg = "document.querySelector('.side [data-part=right_leg]').getAttribute('d')"
    heights = []
    for row in (falls_in(recording)[0].row - 150, -1):
        choose(page, ".timeline input", ticks["time_s"][row] - ticks["time_s"][0] + 0.006)
        quat = ticks["quat"][row].tolist()
        tilt = multiply(from_angles(yaw=-yaw_of(quat)), quat)
        x, _, z = link_poses(ticks["positions"][row], Pose(quat=tilt))["right_ankle"].position
        ankle = list(map(float, page.evaluate(leg).split()[6:8]))
        assert ankle == pytest.approx([1000 * x, -1000 * z], abs=1)
        heights.append(page.evaluate(top))
    assert heights[0] - heights[1] > 50


def test_a_fit_adds_its_finding_its_figures_and_a_ghost_that_follows_the_walk(fall, show):
    weak = (worn("weak", 23, HOSTILE),)
    estimates = Estimate("strength", "left_knee", 0.5512, 0.031), Estimate("delay_ms", None, 21, 2)
    fit = Fit(figures=NOMINAL, good=True, walked_s=6, estimates=estimates, findings=weak)
    page = show(fit_page("a", load_recording(fall), fit, "the robot's fault"), 390)
    assert text(page, ".finding").split("\n\n")[:2] == ["left_knee is weak", printable(HOSTILE)]
    assert text(page, "#blame") == "The fall: the robot's fault"
    assert text(page, "#figures .suspect") == "left_knee\t0.55 ± 0.03"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    choose(page, ".timeline input", 5)
    lines = page.evaluate(LINES)
    for joint in LEGS:
        assert lines[f"{joint} ghost"][:2] == pytest.approx(lines[joint][:2], abs=10)
    ducks = "[...document.querySelectorAll('.side .duck')].map(duck => duck.classList[1])"
    assert page.evaluate(ducks) == ["ghost", "real"]
    choose(page, ".timeline input", 100)
    assert page.evaluate(ducks) == ["real"], "a fall is not replayed"


@pytest.mark.parametrize(
    ("rows", "garbage"), [(1, 0), (50, np.nan), (50, 9e8), (50, 3e38), (50, 0)]
)
def test_one_tick_or_a_broken_sensor_breaks_nothing(fall, show, rows, garbage):
    recording = load_recording(fall)
    for name, values in recording.ticks.items():
        recording.ticks[name] = values = values[200 : 200 + rows]
        if values.dtype == np.float32:
            values[:] = garbage
    page = show(recording_page("a", recording))
    assert text(page, "output").endswith("walk")


@pytest.mark.parametrize("width", [320, 390])
def test_a_phone_never_scrolls_sideways_and_its_plots_are_wide(files, show, width):
    page = show(files["report.html"].decode(), width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    knee = page.evaluate("document.querySelector('[data-plot=knee] svg').clientWidth")
    assert knee > 0.8 * width


def test_the_browser_would_notice_an_error_or_a_request(chromium, tmp_path):
    (tmp_path / "bad.html").write_text("<script>nothing()</script><img src=absent.png>")
    chromium.open(tmp_path / "bad.html")
    assert "nothing is not defined" in str(chromium.complaints)
    assert (tmp_path / "absent.png").as_uri() in chromium.requests
