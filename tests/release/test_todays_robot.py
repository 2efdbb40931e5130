"""What the factory's robot of today changes for a rollback and a take-over."""

import dataclasses
import json

import pytest

from duckboard.paths import Root
from duckboard.release import installer, service, update
from duckboard.release.contents import Kind
from duckboard.release.errors import CannotStart
from duckboard.release.machine import Machine
from duckboard.release.systemd import Systemd
from tests.support.robotd import stock_robotd


@pytest.fixture
def updated(root, bundles):
    """A robot that went from release 0.1.0 to a later one."""
    machine = Machine(Root(root))
    machine.store(Kind.RELEASE).links.mkdir(parents=True)
    for version in ("0.1.0", "0.2.0"):
        installer.install(machine, bundles(version))
    return machine


def equip(root, config="", firmware=46, retired=(), base=""):
    (root / "etc/robot/robotd.toml").write_text(base)
    (root / "var/lib/robot/robotd.toml").write_text(config)
    motor = {"id": 10, "identity": {"model": 1200, "firmware": firmware}, "retired": retired}
    (root / "var/lib/robot/vetbook.json").write_text(json.dumps({"schema": 1, "motors": [motor]}))


@pytest.mark.parametrize(
    ("robot", "why"),
    [
        ({"config": '[board]\nversion = "face-board-v1"'}, "the board face-board-v1"),
        ({"config": "[bus]\nimpact_guard = false"}, "bus.impact_guard for"),
        ({"config": "[bus]\nimpact_guard = 7\nnewer = 1"}, "bus.impact_guard, bus.newer for"),
        ({"base": '[board]\nversion = "face-board-v1"', "config": 'board.version = "beta"'}, "v1"),
        ({"firmware": 4, "retired": [{}]}, "servo firmware 4"),
    ],
)
def test_a_return_to_the_first_release_is_refused_where_it_cannot_start(
    updated, root, tmp_path, robot, why
):
    equip(root, **robot)
    (old,) = tmp_path.glob("bundles/duckboard-0.1.0-*")
    with pytest.raises(CannotStart, match=why):
        update.roll_back(updated, Kind.RELEASE)
    with pytest.raises(CannotStart, match=why):
        installer.install(updated, old, allow_downgrade=True)
    store = updated.store(Kind.RELEASE)
    assert (store.current, store.previous, store.fallback) == ("0.2.0", "0.1.0", None)


def test_the_running_daemon_tells_the_firmware_where_there_is_no_vet_book(updated, socket_path):
    live = dataclasses.replace(updated, systemd=Systemd(), socket=socket_path)
    with stock_robotd(socket_path) as daemon:
        daemon.health["bus"]["firmware"] = [3, 46]
        with pytest.raises(CannotStart, match="firmware 3"):
            update.roll_back(live, Kind.RELEASE)


@pytest.mark.parametrize(
    "robot",
    [
        {"config": '[board]\nversion = "beta"\n[bus]\nport = "/dev/ttyS2"'},
        {"config": "[bus]\nfast_sync_read = false", "firmware": 4},
        {"retired": [{"identity": {"model": 1200, "firmware": 4}}]},
    ],
)
def test_a_robot_that_the_first_release_can_run_goes_back_to_it(updated, root, robot):
    equip(root, **robot)
    assert update.roll_back(updated, Kind.RELEASE).version == "0.1.0"


def test_a_later_release_is_not_held_to_those_limits(updated, root, bundles):
    installer.install(updated, bundles("0.3.0"))
    equip(root, '[board]\nversion = "face-board-v1"', firmware=4)
    assert update.roll_back(updated, Kind.RELEASE).version == "0.2.0"


@pytest.mark.parametrize(
    ("config", "lost", "kept"),
    [
        ("", "sound", "flashlight"),
        ('[board]\nversion = "face-board-v1"\n[audio]\nenabled = false', "flashlight", "sound"),
    ],
)
def test_a_take_over_lists_this_robots_losses_before_it_acts(machine, root, config, lost, kept):
    equip(root, config)
    said = []

    def say(line):
        assert not machine.units.robotd_is_masked
        said.append(line)

    service.take_over(dataclasses.replace(machine, say=say))
    assert lost in str(said)
    assert "games" in str(said)
    assert kept not in str(said)
