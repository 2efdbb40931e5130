"""The report of the twin's fall, from a card with a real journal, opened in Chromium."""

import json

import pytest

from duckboard import paths, robot
from duckboard.bodies.twin.body import TwinBody
from duckboard.text import printable
from tests.support.browser import browser
from tests.support.commands import duckboard
from tests.support.policy_sets import only_walk
from tests.support.recordings import watch
from tests.support.reports import HOSTILE, JOURNAL, leaks, plant_card, unpacked
from tests.support.rig import Rig
from tools.host import debian
from tools.host.programs import require, run

# For each plot, how much of its width and height the first line covers, as drawn.
DRAWN = """Object.fromEntries([...document.querySelectorAll("figure:has(svg)")].map(figure => {
  const plot = figure.querySelector("svg").getBoundingClientRect();
  const path = figure.querySelector(".series path"), line = path.getBoundingClientRect();
  const visible = getComputedStyle(path).stroke != "none";
  return [figure.dataset.plot, [visible * line.width / plot.width, line.height / plot.height]];
}))"""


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
def files(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fall")
    card = plant_card(folder / "card", fall_on_a_dead_knee(shared, folder))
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
def page(files, chromium, tmp_path):
    (tmp_path / "report.html").write_bytes(files["report.html"])
    chromium.open(tmp_path / "report.html")
    return chromium


def test_the_cards_journal_is_in_the_archive_and_no_planted_secret_is(files):
    lines = files["journal.txt"].decode().splitlines()
    assert [line.split(": ", 1)[1] for line in lines][::3] == ["joined with [redacted]", JOURNAL[3]]
    assert (len(lines), leaks(files)) == (4, set())


def test_the_page_draws_its_plots_with_no_error_and_no_request(page, tmp_path):
    drawn = page.evaluate(DRAWN)
    assert drawn.keys() == {
        "Tick timing",
        "Tilt",
        "Battery",
        "Current",
        "Temperature",
        *robot.JOINT_NAMES,
    }
    assert all(width > 0.7 for width, _ in drawn.values())
    assert drawn["Tilt"][1] > 0.7, "the fall fills the plot"
    assert page.complaints == []
    assert page.requests == [(tmp_path / "report.html").as_uri()]


def test_the_page_opens_with_the_fall_and_names_the_knee_that_gave_way(page):
    told = page.evaluate("document.querySelector('h2').parentNode.innerText")
    assert "It fell" in told
    assert "left_knee was the first to leave its target" in told
    assert page.evaluate("document.querySelector('.errors td').innerText") == "left_knee"
    assert "left_knee is weak" in page.evaluate("document.querySelector('#selftest').innerText")


def test_the_film_shows_the_duck_upright_and_then_down(page):
    top_of_head = """(film => [0, film.dataset.seconds - 0.1].map(seconds => {
      for (const svg of [film, ...film.querySelectorAll("svg")]) {
        svg.pauseAnimations();
        svg.setCurrentTime(seconds);
      }
      return -film.querySelector("[data-part=head]").getBBox().y;
    }))(document.querySelector("#happened svg.duck"))"""
    before, after = page.evaluate(top_of_head)
    assert after < 0.7 * before


def test_text_from_a_file_name_a_log_and_a_recording_stays_text(page):
    for place in ("#findings", "#journal", ".track h2"):
        assert printable(HOSTILE) in page.evaluate(f"document.querySelector('{place}').innerText")
    assert page.evaluate("document.querySelectorAll('img, script, a').length") == 0


def test_the_browser_would_notice_an_error_or_a_request(chromium, tmp_path):
    (tmp_path / "bad.html").write_text("<script>nothing()</script><img src=absent.png>")
    chromium.open(tmp_path / "bad.html")
    assert "nothing is not defined" in str(chromium.complaints)
    assert (tmp_path / "absent.png").as_uri() in chromium.requests
