"""A program written against a release's flags, exit codes, JSON and socket keeps working."""

import pytest

from duckboard.cli.main import main
from tests.compatibility.arguments import command_line
from tests.compatibility.promises import (
    LATEST,
    RELEASES,
    broken_answers,
    broken_arguments,
    broken_python,
    pinned,
    shape_of,
    unannounced,
)
from tests.compatibility.public_python import config_keys, public_python
from tests.compatibility.tour import tour
from tests.support.commands import DUCKBOARD


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_command_takes_its_released_arguments(release):
    assert unannounced(broken_arguments(pinned(release, "arguments"), command_line())) == []


@pytest.mark.slow
def test_every_released_answer_keeps_its_exit_code_keys_and_types(tmp_path, socket_path):
    now = tour(DUCKBOARD, tmp_path, socket_path)
    broken = unannounced(broken_answers(pinned(LATEST, "answers"), now))
    assert not broken, "\n".join(broken)


def test_the_public_python_and_the_configs_keys_are_all_there():
    now = {**public_python(), "robotd.toml": list(config_keys())}
    assert unannounced(broken_python(pinned(LATEST, "python"), now)) == []


def test_a_renamed_flag_is_a_break(monkeypatch):
    flag = next(each for each in main.get_command(None, "check").params if each.opts == ["--run"])
    monkeypatch.setattr(flag, "opts", ["--execute"])
    broken = broken_arguments(pinned(LATEST, "arguments"), command_line())
    assert list(broken) == ["duckboard check: --run is gone"]


@pytest.mark.parametrize(
    ("document", "exit_code", "breaks"),
    [
        ({"slots": [{"ticks": 7, "error": "now known", "added": 1}]}, 0, []),
        ({"slots": [{"steps": 1, "error": None}]}, 0, ["step: .slots[].ticks is gone"]),
        ({"slots": [{"ticks": 1, "error": None}]}, 1, ["step: exit_code was 0, and is 1"]),
        (
            {"slots": [{"ticks": 1.5, "error": None}]},
            0,
            ["step: .slots[].ticks was ['integer'], and is ['number']"],
        ),
    ],
)
def test_a_field_may_be_added_but_not_renamed_or_retyped(document, exit_code, breaks):
    def seen(document, exit_code):
        return {"step": {"values": {"exit_code": exit_code}, "shape": shape_of(document)}}

    released = seen({"slots": [{"ticks": 1, "error": None}]}, 0)
    assert list(broken_answers(released, seen(document, exit_code))) == breaks
