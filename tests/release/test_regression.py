"""An update is judged by the codes of the agent's reasons."""

import pytest

from duckboard.client.snapshot import Snapshot
from duckboard.release.health import regression


def unhealthy(text, code=None):
    reasons = [{"code": code, "text": text}] if code else None
    return Snapshot.read({"health": {"healthy": False, "reason": text, "reasons": reasons}})


@pytest.mark.parametrize(
    ("before", "after", "is_worse"),
    [
        (("runs at 31 Hz", "loop.slow"), ("the loop is slow", "loop.slow"), False),
        (("it fails", "loop.slow"), ("it fails", "policies.broken"), True),
        (("runs at 31.5 Hz",), ("runs at 32 Hz", "loop.slow"), False),
    ],
)
def test_a_fault_that_the_robot_already_had_does_not_undo_an_update(before, after, is_worse):
    assert bool(regression(unhealthy(*before), unhealthy(*after), may_drop=False)) == is_worse


@pytest.mark.parametrize(("code", "is_worse"), [("body.lost_reads", False), ("imu.frozen", True)])
def test_degrading_for_what_the_old_agent_warned_of_does_not_undo_an_update(code, is_worse):
    before = {"healthy": True, "warnings": [{"code": "body.lost_reads"}]}
    after = {"healthy": False, "degraded": True, "reasons": [{"code": code}]}
    snapshots = (Snapshot.read({"health": health}) for health in (before, after))
    assert bool(regression(*snapshots, may_drop=False)) == is_worse
