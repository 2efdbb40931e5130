from random import Random

import pytest

from duckboard.bodies.choose import make_body
from duckboard.bodies.twin.figures import Figures
from duckboard.bodies.twin.figures_file import figures_file, read_figures
from duckboard.errors import Fault
from tests.support.recordings import run

WORN = '{\r\n"Delay_ms": 45,\r\n\r\n"joints": {"Left_Knee": {"strength": 0.5}}}'


def test_figures_are_read_back_as_they_were_written(tmp_path):
    figures = Figures.draw(Random(3))
    figures_file(path := tmp_path / "duck.json").write(figures)
    assert read_figures(path) == figures


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_typed_file_gives_only_what_differs(tmp_path, encoding):
    (path := tmp_path / "duck.json").write_bytes(WORN.encode(encoding))
    assert read_figures(path) == Figures(delay_ms=45).with_joint("left_knee", strength=0.5)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "no such file"),
        ('{"delay": 45}', "expected delay_ms for a key of the robot, found 'delay'"),
        ('{"delay_ms": 450}', "from 0 to 100 for delay_ms"),
        ('{"delay_ms": NaN}', "expected JSON"),
        ('{"joints": {"left_kne": {}}}', "expected left_knee for a key of joints"),
        ('{"joints": {"mouth": {}}}', "found 'mouth'"),
        ('{"joints": {"left_knee": {"strenght": 1}}}', "expected strength"),
        ('{"joints": {"left_knee": {"strength": "half"}}}', "joints.left_knee.strength"),
        ('{"joints": {"left_knee": 0.5}}', "a table for joints.left_knee"),
        ('{"schema_version": 2}', "has version 2"),
        ('{"joints": {"left_knee": {}, "Left_Knee": {}}}', "one entry for left_knee, found two"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, said):
    path = tmp_path / "duck.json"
    if text:
        path.write_text(text)
    with pytest.raises(Fault, match=said):
        read_figures(path)


def test_only_a_twin_that_the_agent_drives_takes_a_robots_figures(tmp_path):
    (tmp_path / "duck.json").write_text('{"joints": {"left_knee": {"strength": 0.5}}}')
    body = make_body("twin", figures_file=tmp_path / "duck.json")
    assert body.twin.figures.joint("left_knee").strength == 0.5
    done = run("agent", "--body=fake", "--robot", tmp_path / "duck.json")
    assert (done.exit_code, "needs --body twin" in done.stderr) == (2, True)
