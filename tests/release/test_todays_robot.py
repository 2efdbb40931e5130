"""What the factory's robot of today changes for a rollback and a take-over."""

import pytest
from msgspec import structs
from packaging.version import Version

from duckboard.paths import Root
from duckboard.release import installer, service, update
from duckboard.release.contents import Kind
from duckboard.release.errors import CannotStart
from duckboard.release.machine import Machine


def test_a_release_below_the_floor_is_neither_installed_nor_gone_back_to(
    root, bundles, monkeypatch
):
    machine, old = Machine(Root(root)), bundles("0.1.0")
    with pytest.raises(CannotStart, match=r"0\.1\.0 is too old"):
        installer.install(machine, old)
    with monkeypatch.context() as its_own_installer:
        its_own_installer.setattr(update, "OLDEST_RELEASE", Version("0"))
        installer.install(machine, old)
    installer.install(machine, bundles("0.2.0"))
    store = machine.store(Kind.RELEASE)
    with pytest.raises(CannotStart):
        update.roll_back(machine, Kind.RELEASE)
    with pytest.raises(CannotStart):
        installer.install(machine, old, allow_downgrade=True)
    assert (store.current, store.previous, store.fallback) == ("0.2.0", "0.1.0", None)
    assert "older than 0.2.0" in update.why_no_way_back(machine.root, store)
    installer.install(machine, bundles("0.3.0"))
    assert update.roll_back(machine, Kind.RELEASE).version == "0.2.0"


@pytest.mark.parametrize(
    ("config", "lost", "kept"),
    [
        ("", "sound", "flashlight"),
        ('[board]\nversion = "face-board-v1"\n[audio]\nenabled = false', "flashlight", "sound"),
    ],
)
def test_a_take_over_lists_this_robots_losses_before_it_acts(machine, root, config, lost, kept):
    (root / "var/lib/robot/robotd.toml").write_text(config)
    said = []

    def say(line):
        assert not machine.units.robotd_is_masked
        said.append(line)

    service.take_over(structs.replace(machine, say=say))
    assert lost in str(said)
    assert "games" in str(said)
    assert kept not in str(said)
