"""A program written against the release's flags, exit codes, JSON and socket keeps working."""

import pytest

from duckboard.cli.commands import check
from tests.compatibility.arguments import command_line
from tests.compatibility.promises import broken_answers, broken_arguments, pinned, shape_of
from tests.compatibility.tour import tour
from tests.support.commands import DUCKBOARD


def test_every_released_command_takes_its_released_arguments():
    assert list(broken_arguments(pinned("arguments"), command_line())) == []


def test_every_released_answer_keeps_its_exit_code_keys_and_types(tmp_path, socket_path):
    broken = list(broken_answers(pinned("answers"), tour(DUCKBOARD, tmp_path, socket_path)))
    assert not broken, "\n".join(broken)


def test_a_renamed_flag_is_a_break(monkeypatch):
    flag = next(each for each in check.command.params if each.opts == ["--run"])
    monkeypatch.setattr(flag, "opts", ["--execute"])
    broken = broken_arguments(pinned("arguments"), command_line())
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
