"""The page of a real trial, opened in Chromium with no network or GPU."""

import os

import pytest

from duckboard.policy.practice import write_practice
from tests.support.browser import browser
from tests.support.commands import duckboard
from tests.support.practice import write_wrong_export

HOSTILE = "<img src=x onerror=alert(1)>&amp;.onnx"
# Where a part is drawn in each view, at a share of the scene that shows.
PLACES = """(() => {{
  const player = document.querySelector("#policy-{policy} .player");
  const slider = player.querySelector("input");
  slider.value = {share};
  slider.dispatchEvent(new Event("input"));
  return [...player.querySelectorAll('.scene:not([hidden]) [data-part="{part}"]')].map(part => {{
    const box = part.getBBox();
    return [box.x + box.width / 2, box.y + box.height / 2];
  }});
}})()"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    files = write_practice(folder / "good.onnx"), write_wrong_export(folder / HOSTILE)
    done = duckboard("trial", *files, "--bodies=2", "--html", folder / "trial.html")
    assert done.returncode == 1, done.stderr
    with browser(folder / "profile") as page:
        page.open(folder / "trial.html")
        yield page


def places(page, policy, part, share):
    return page.evaluate(PLACES.format(policy=policy, part=part, share=share))


def test_it_fetches_nothing_and_shows_a_files_name_as_text(page):
    assert len([url for url in page.requests if not url.startswith("data:")]) == 1
    assert not page.complaints
    rows = page.evaluate("[...scorecard.rows].slice(1).map(row => row.innerText.split('\\t'))")
    assert [(row[0], os.path.basename(row[1]), row[2]) for row in rows] == [
        ("1", "good.onnx", "passed"),
        ("2", HOSTILE, "failed"),
    ]


def test_the_good_duck_walks_ahead_and_each_button_shows_its_scenario(page):
    (_, start), (_, end) = (places(page, 1, "trunk", share) for share in (0, 0.99))
    assert end[0] - start[0] > 300
    page.evaluate(
        "[...document.querySelectorAll('.pick')].find(b => b.innerText == 'back').click(), 0"
    )
    assert places(page, 1, "trunk", 0.99)[1][0] < -200


def test_the_wrong_duck_is_seen_to_go_down(page):
    heights = [-places(page, 2, "head", share / 10)[0][1] for share in range(10)]
    assert heights[0] > 200
    assert heights[-1] < 0.7 * heights[0]


def test_the_plots_are_drawn(page):
    lines = "document.querySelectorAll('#policy-1 .scene:not([hidden]) .series path')"
    widths = page.evaluate(f"[...{lines}].map(line => line.getBoundingClientRect().width)")
    assert len(widths) == 3
    assert min(widths) > 200
