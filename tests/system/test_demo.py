import re

from tests.support.commands import duckboard


def test_the_demo_walks_refuses_a_wrong_export_swaps_and_writes_the_page(tmp_path):
    done = duckboard("demo", "--html", tmp_path / "demo.html", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    _, override, walk, refusal, swap, trial = re.split(r"\n\n\d\. ", done.stdout)
    assert "observation width is 51, expected 61" in override
    assert float(re.search(r"walked ([\d.]+) m", walk)[1]) > 1
    assert "gyro" in refusal
    assert "new_walk.onnx" in swap
    assert "stayed up" in swap
    assert "57.3" in trial
    assert "<animate" in (tmp_path / "demo.html").read_text()
