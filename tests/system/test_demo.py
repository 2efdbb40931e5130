"""The demo, from a wheel in a fresh environment. It is long, so this is its one run in CI."""

import re
import shutil
from pathlib import Path

from tests.support.package import built_wheel, install_package, run_installed


def test_the_demo_walks_refuses_a_wrong_export_swaps_and_finds_the_worn_knee(tmp_path):
    programs = install_package(built_wheel(tmp_path), tmp_path)
    done = run_installed([programs], tmp_path, "duckboard", "demo", "--html", "demo.html")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    _, override, walk, refusal, swap, trial, fit = re.split(r"\n\n\d\. ", done.stdout)
    assert "observation width is 51, expected 61" in override
    assert float(re.search(r"walked ([\d.]+) m", walk)[1]) > 1
    assert "gyro" in refusal
    assert "new_walk.onnx" in swap
    assert "stayed up" in swap
    assert "57.3" in trial
    assert "<animate" in (tmp_path / "demo.html").read_text()
    assert re.findall("finding: (.*)", fit) == ["left_knee is weak"]
    page = Path(re.search(r"and (.*) to watch that walk", fit)[1])
    assert "left_knee is weak" in page.read_text("utf-8")
    shutil.rmtree(page.parent)
