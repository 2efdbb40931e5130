"""The guest loses its power during a load, a calibration and a vet book note, all at once.

DUCKBOARD_STATE_CUTS says how many times.
"""

import hashlib
import json
import os
import random
import re
import shutil
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
from msgspec import to_builtins

from duckboard.paths import CURRENT_RELEASE, UPPER_CONFIG
from duckboard.recording.vetbook import MAX_EVENTS
from duckboard.slots.history import MOST_RECORDS
from tests.support import endless_changes
from tests.support.endless_changes import STATE, calibration, policy, tuning
from tests.support.guest import DUCKBOARD, TIMEOUT_S, Guest
from tests.support.waiting import wait_for

pytestmark = pytest.mark.release

CUTS = int(os.environ.get("DUCKBOARD_STATE_CUTS", "6"))
SEED = int(os.environ.get("DUCKBOARD_POWER_SEED", "1"))
KINDS = ("load", "calibration", "note")
# Cuts go to a load's steps in turn, the riskiest first. The other changes are far shorter.
STEPS = ("saving", "swapping", "storing")
DROP_IN = f"[Service]\nExecStart=\nExecStart={DUCKBOARD} agent --state-dir {STATE}\n"


class Change(NamedTuple):
    number: int
    step: str

    @property
    def may_come_up(self):
        if self.step == "storing":
            return {self.number - 1}
        # With no trial to wait for, the agent accepts a load only once it has saved it.
        if self.step in ("swapping", "done"):
            return {self.number}
        return {self.number - 1, self.number}


def journal(robot):
    """The host's copy, so it can be read after a power cut too."""
    text = robot.log("journal")
    assert "changes.service: Failed" not in text
    return text


def latest(robot):
    told = re.findall(rf"<({'|'.join(KINDS)}) (\d+) (\w+)>", journal(robot))
    return {kind: Change(int(number), step) for kind, number, step in told}


def await_step(robot, number, step):
    """Returns when it was seen to have begun."""
    wait_for(lambda: f"<load {number} {step}>" in journal(robot), TIMEOUT_S)
    return time.monotonic()


def seeded_cuts():
    """A step with n cuts gets one in each nth of its length."""
    draw = random.Random(SEED)
    for turn, step in enumerate(STEPS):
        count = len(range(turn, CUTS, len(STEPS)))
        for part in range(count):
            share = (part + draw.random()) / count
            yield pytest.param(step, share, id=f"{step}-{share:.2f}")


@pytest.fixture(scope="module")
def changing(frozen_robot, tmp_path_factory):
    """The robot, frozen as its second load begins, and how long each step of that load took."""
    folder = tmp_path_factory.mktemp("changing")
    with Guest(frozen_robot, folder / "robot") as robot:
        robot.put(DROP_IN.encode(), "/etc/systemd/system/duckboard.service.d/state.conf")
        robot.put(Path(endless_changes.__file__), "/tmp/changes.py")
        robot.run("sync && systemctl daemon-reload && systemctl restart duckboard")
        robot.wait_until_healthy()
        robot.run(f"systemd-run --unit changes {CURRENT_RELEASE}/bin/python /tmp/changes.py")
        await_step(robot, 1, "done")
        frozen = robot.freeze(folder / "frozen")
        order = ("storing", "saving", "swapping", "done")
        began = [await_step(robot, 2, step) for step in order]
    yield frozen, {step: began[at + 1] - began[at] for at, step in enumerate(order[:-1])}
    shutil.rmtree(folder)


def read(robot, path):
    return robot.run(f"cat {path}").stdout


def digest(number):
    return hashlib.sha256(policy(number)).hexdigest()


def kept_load(robot):
    """The load that runs, on which the config, the history and the store must agree."""
    walk = robot.call("robot.policies")["slots"][0]
    assert not walk["error"]
    number = walk["tuning"]["gain"] - tuning(0).gain
    assert walk["digest"] == digest(number)
    assert tomllib.loads(read(robot, UPPER_CONFIG))["policy"]["walk"] == walk["path"]

    entries = json.loads(read(robot, STATE / "slot-history.json"))["entries"]
    loads = [each for each in entries if each["role"] == "walk" and each["tuning"]["gain"]]
    # A load that was cut off before it reached the config may have left a record too.
    recent = range(1, number + 1)[-MOST_RECORDS // 2 :]
    assert {(each["digest"], each["tuning"]["gain"], each["state"]) for each in loads} >= {
        (digest(each), tuning(each).gain, "running" if each == number else "replaced")
        for each in recent
    }
    assert loads[-1]["path"] == walk["path"]
    return number


def kept_copies(robot):
    """The digests in the store, each of which must be that of its file."""
    listing = robot.run(f"cd {STATE}/store && sha256sum */policy.onnx").stdout
    copies = [line.split() for line in listing.splitlines()]
    assert all(name == f"{found}/policy.onnx" for found, name in copies), listing
    return {found for found, _ in copies}


def kept_calibration(robot):
    stored = json.loads(read(robot, STATE / "calibration.json"))
    number = int(stored["measured_at"])
    assert stored == {"schema_version": 1, **to_builtins(calibration(number))}
    return number


def kept_note(robot):
    events = json.loads(read(robot, STATE / "vetbook.json"))["events"]
    notes = [int(each["text"]) for each in events if each["kind"] == "note"]
    number = max(notes, default=0)
    assert notes == list(range(1, number + 1))[-MAX_EVENTS:]
    return number


@pytest.mark.parametrize(("step", "share"), list(seeded_cuts()))
def test_a_power_cut_loses_nothing_but_the_changes_under_way(
    changing, record_property, tmp_path, step, share
):
    frozen, seconds = changing
    # On a machine that is less busy than it was, the step ends sooner: then aim earlier.
    for attempt in range(12):
        delay_s = share * seconds[step] * 0.85**attempt
        with Guest(frozen, tmp_path / str(attempt)) as robot:
            await_step(robot, 2, step)
            time.sleep(delay_s)
            robot.power_off()
            cut = latest(robot)
            if cut["load"] != (2, step) or any(each.step == "done" for each in cut.values()):
                continue

            robot.power_on()

            assert kept_copies(robot) >= {digest(1), digest(1 if step == "storing" else 2)}
            robot.wait_until_healthy()
            assert robot.run("systemctl is-system-running").stdout == "running\n"
            assert robot.run("find /var/lib/robot -maxdepth 2 -name '*.damaged-*'").stdout == ""
            kept = {
                "load": kept_load(robot),
                "calibration": kept_calibration(robot),
                "note": kept_note(robot),
            }
            for kind, change in cut.items():
                assert kept[kind] in change.may_come_up, f"{kind}: cut at {change}"
            outcomes = (
                f"{kind} {cut[kind].number} ({cut[kind].step}) came up "
                + ("new" if kept[kind] == cut[kind].number else "old")
                for kind in KINDS
            )
            record_property(
                f"{CUTS} power cuts during changes of state, seed {SEED}",
                f"{delay_s:.1f} of {seconds[step]:.1f} s in: {', '.join(outcomes)}",
            )
            return
    pytest.fail(f"no cut fell inside all three changes while {step}")
