"""docs/socket.md says what the agent serves."""

import re

import pytest

from tests.support.commands import CHECKOUT
from tests.support.rig import Rig

PAGE = (CHECKOUT / "docs/socket.md").read_text()
ROWS = re.findall(r"(?m)^\| `(\S+)` \| (supported|different|ours) \|(.*?)\|(.*)\|$", PAGE)


def names(cell):
    return re.findall(r"`(\w+)`", cell)


def methods_after(words):
    return re.findall(r"`(\w+\.\w+)`", re.search(rf"(?ms)^{words}, with .*?\n\n", PAGE)[0])


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("rig"))


def test_the_tables_have_every_route_with_its_params_and_no_other(rig):
    listed = [(name, names(params)) for name, _, params, _ in ROWS]
    listed += [(name, []) for name in methods_after("Refused")]
    served = [
        (name, list(route.params.__struct_fields__)) for name, route in rig.agent.routes.items()
    ]
    assert sorted(listed) == sorted(served)
    left_out = set(methods_after("Left out"))
    assert "robot.volume" in left_out
    assert not left_out & set(rig.agent.routes)


def test_every_field_of_our_status_is_listed(rig):
    (result,) = [result for name, *_, result in ROWS if name == "duckboard.status"]
    assert set(names(result)) == set(rig.call("duckboard.status"))


def test_a_listed_skill_can_be_sent_back_with_one_field_changed(rig):
    before = rig.call("robot.skills")["skills"]
    assert before
    for skill in before:
        assert rig.call("robot.setSkill", **{**skill, "duration": 9})["accepted"]
    rig.tick()
    after = rig.call("robot.skills")["skills"]
    assert after == [{**skill, "duration": 9, "overridden": True} for skill in before]
