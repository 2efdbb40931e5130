"""The installer on a robot that runs robotd, here a stand-in that only says if it is moving."""

import json
import shutil

import pytest

from tests.support.guest import DUCK_CONFIG, DUCKBOARD, Guest
from tools.bundle.build import cached_bundle

ROBOTDS_FILES = (
    "find /etc/systemd /run/systemd/system* /etc/robot /opt/robot /var/lib/robot/robotd.toml"
    " -path '*robot*' \\( -type l -printf '%p %l\\n' -o -type f -exec sha256sum {} + \\) | sort"
)
INSTALL = "busybox sh /tmp/duckboard-*/install.sh --trust /tmp/minisign.pub"
# As on the factory's image, the wipe comes early in a boot, when systemd has already read the mask.
FACTORY_RESET = """
[Unit]
DefaultDependencies=no
RequiresMountsFor=/var/lib/robot
Before=local-fs.target
[Service]
Type=oneshot
ExecStart=find /var/lib/robot -mindepth 1 -delete
[Install]
WantedBy=local-fs.target
"""


@pytest.fixture(scope="module")
def frozen_stock(frozen_vendor, shared, signer, tmp_path_factory):
    """A stock robot with its owner's policies and config, and our bundle unpacked in /tmp."""
    folder = tmp_path_factory.mktemp("stock")
    with Guest(frozen_vendor, folder / "boot") as guest:
        for slot in ("walk", "stand", "ground_pick"):
            name = f"{slot}.onnx"
            guest.put(shared / "policies/duck" / name, f"/opt/robot/policies/current/{name}")
        guest.put(DUCK_CONFIG.encode(), "/var/lib/robot/robotd.toml")
        guest.put(b"DUCKBOARD_BODY=fake\n", "/var/lib/robot/duckboard/agent.env")
        guest.put(signer.public, "/tmp/minisign.pub")
        guest.run("tar -xz -C /tmp", stdin=cached_bundle("arm64").read_bytes())
        frozen = guest.freeze(folder / "frozen")
    yield frozen
    shutil.rmtree(folder)


@pytest.fixture
def stock(frozen_stock, tmp_path):
    with Guest(frozen_stock, tmp_path / "stock") as guest:
        yield guest


@pytest.fixture(scope="module")
def frozen_installed(frozen_stock, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    with Guest(frozen_stock, folder / "boot") as guest:
        guest.run(INSTALL)
        frozen = guest.freeze(folder / "frozen")
    yield frozen
    shutil.rmtree(folder)


@pytest.fixture
def installed(frozen_installed, tmp_path):
    with Guest(frozen_installed, tmp_path / "installed") as guest:
        yield guest


def daemon_of(guest):
    """Who answers on the socket. Only our agent gives a name."""
    return guest.wait_for(guest.hello).get("daemon", "robotd")


def test_install_gives_the_commands_and_leaves_robotd_running(stock, installed):
    assert installed.unit("robotd", "InvocationID") == stock.unit("robotd", "InvocationID")
    assert installed.run(ROBOTDS_FILES).stdout == stock.run(ROBOTDS_FILES).stdout
    assert installed.unit("duckboard") == "inactive"
    assert daemon_of(installed) == "robotd"
    assert installed.run("bash --login -c 'duckboard --version'").stdout.startswith("duckboard ")


def test_take_over_survives_a_reboot_and_a_hand_back_or_a_factory_reset_undoes_it(
    installed, tmp_path
):
    before = installed.run(ROBOTDS_FILES).stdout
    assert "multi-user.target.wants/robotd.service" in before

    assert "will lose" in installed.run("duckboard service take-over").stderr
    assert installed.health()["healthy"]
    assert installed.unit("robotd") == "inactive"

    installed.reboot()
    installed.wait_until_healthy()
    assert daemon_of(installed) == "duckboard"
    # As the stock updater does after each update.
    assert "masked" in installed.run("systemctl restart robotd", check=False).stderr
    assert installed.unit("duckboard") == "active"

    taken_over = installed.freeze(tmp_path / "taken_over")
    installed.run("duckboard service hand-back")
    assert daemon_of(installed) == "robotd"
    assert installed.unit("robotd", "UnitFileState") == "enabled"
    assert installed.unit("duckboard", "UnitFileState") == "disabled"
    assert installed.unit("duckboard") == "inactive"
    assert installed.run(ROBOTDS_FILES).stdout == before
    installed.power_off()

    with Guest(taken_over, tmp_path / "reset") as reset:
        reset.put(FACTORY_RESET.encode(), "/etc/systemd/system/wipe.service")
        reset.run("systemctl enable --no-reload wipe")
        reset.reboot()
        assert reset.run("ls /var/lib/robot").stdout == ""
        assert daemon_of(reset) == "robotd"
        assert reset.run("find /etc /usr/local -name 'duckboard*'").stdout == ""
        assert reset.unit("robotd", "UnitFileState") == "enabled"
    shutil.rmtree(taken_over)


def test_take_over_is_refused_while_the_robot_moves(installed):
    robotd = installed.unit("robotd", "InvocationID")
    installed.run("touch /run/robotd.moving")

    done = installed.run("duckboard service take-over --wait 0", check=False)

    assert done.returncode == 1
    assert "walking" in done.stderr
    assert installed.unit("robotd", "InvocationID") == robotd
    assert installed.unit("duckboard", "UnitFileState") == "disabled"


def test_on_a_read_only_root_the_units_go_under_run(stock):
    stock.run("mount -o remount,ro /")

    said = stock.run(f"{INSTALL} --take-over")

    assert stock.health()["healthy"]
    assert stock.unit("duckboard", "FragmentPath") == "/run/systemd/system/duckboard.service"
    assert stock.unit("robotd") == "inactive"
    assert f"run duckboard as {DUCKBOARD}" in said.stdout + said.stderr
    assert "To make it last" in said.stdout

    assert json.loads(stock.run(f"{DUCKBOARD} service hand-back --json").stdout)["changed"]
    assert daemon_of(stock) == "robotd"
