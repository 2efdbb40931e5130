"""A vendor-like disk, baked and booted. Nothing is typed: the tests only ask."""

import hashlib
import json
import lzma
import re

from duckboard import __version__
from duckboard.release.keys import read_key
from tests.support import manual
from tests.support.baking import STATE, armbian
from tests.support.commands import CHECKOUT
from tests.support.guest import DUCK_CONFIG, Guest
from tests.support.images import Inside, make_image
from tests.support.policy_sets import only_walk
from tools.bundle.build import cached_bundle
from tools.guest.disk import copy_disk, vendor_disk
from tools.guest.system import MACHINE_ID

LEGACY = "policies/refused/legacy_51_wide.onnx"
HOST_KEY = "/etc/ssh/ssh_host_ed25519_key"
TOO_NARROW = "observation width is 51, expected 61"


def test_the_vendors_disk_is_the_board_with_every_obstacle_and_no_python(vendor):
    assert vendor.run("grep -c 'CPU part.*0xd05' /proc/cpuinfo").stdout == "4\n"  # Cortex-A55
    assert vendor.run("ls /sys/class/net").stdout == "lo\n"
    assert vendor.run("find /usr/bin /usr/lib /opt -maxdepth 2 -name '*python*'").stdout == ""
    assert vendor.run("findmnt -no SOURCE /var/lib/robot").stdout == "/dev/vda2\n"
    assert vendor.unit("robotd") == "active"
    vendor.wait_for(lambda: "login:" in vendor.log("servos"))


def test_a_baked_disk_boots_to_a_healthy_agent_with_the_baked_policies(robot, shared):
    status = json.loads(robot.run("bash --login -c 'duckboard status --json'").stdout)

    assert status["ok"]
    assert status["hello"]["daemon"] == "duckboard"
    loaded = {slot["slot"]: slot["digest"] for slot in status["policies"]["slots"] if slot["path"]}
    assert loaded == {
        slot: hashlib.sha256((shared / f"policies/duck/{slot}.onnx").read_bytes()).hexdigest()
        for slot in ("walk", "stand", "ground_pick")
    }
    assert robot.run("systemctl is-system-running").stdout == "running\n"


def test_the_baked_disk_has_cleared_the_obstacles(robot):
    assert robot.unit("robotd", "LoadState") == "masked"
    assert "Stand-in" not in robot.log("journal")
    assert robot.log("servos") == ""
    release = "/var/lib/robot/duckboard/current/"
    assert robot.run(f"findmnt -no SOURCE --target {release}").stdout == "/dev/vda2\n"


def host_key(guest):
    """The public half of the key that sshd would load. ssh-keygen refuses one that others read."""
    key = guest.run(f"ssh-keygen -y -f {HOST_KEY}").stdout.split()[1]
    assert key in guest.run(f"cat {HOST_KEY}.pub").stdout
    return key


def test_a_card_whose_override_broke_boots_degraded_and_has_its_own_id_and_host_key(
    robot, baked_disk, shared, tmp_path
):
    first_id = robot.run("cat /etc/machine-id").stdout.strip()
    assert robot.run("findmnt /etc/machine-id", check=False).stdout == "", "it must be on the disk"
    first_key = host_key(robot)
    robot.run("systemctl restart ssh-host-keys")
    assert host_key(robot) == first_key, "a later boot must keep it"
    robot.power_off()
    card = copy_disk(baked_disk, tmp_path / "second.img")
    Inside(card, 2).replace("/duckboard/policies/current/stand.onnx", shared / LEGACY)

    with Guest(card, tmp_path / "second") as second:
        card.unlink()
        second.wait_for(lambda: second.health().get("degraded"))
        status = second.run("duckboard status", check=False)
        slots = {slot["slot"]: slot for slot in second.call("robot.policies")["slots"]}
        second_id = second.run("cat /etc/machine-id").stdout.strip()

        assert status.returncode == 1
        assert re.search(f"(?s)degraded: stand.*error: .*{TOO_NARROW}", status.stdout), (
            status.stdout
        )
        assert [name for name, slot in slots.items() if slot["error"]] == ["stand"]
        assert slots["walk"]["digest"]
        assert all(re.fullmatch("[0-9a-f]{32}", each) for each in (first_id, second_id))
        assert len({first_id, second_id, MACHINE_ID}) == 3
        assert host_key(second) != first_key


def test_the_bundles_own_runtime_keeps_a_bad_policy_off_the_card(laptop, signer, shared, tmp_path):
    policies, config, out = tmp_path / "set", tmp_path / "robotd.toml", tmp_path / "out"
    policies.mkdir()
    (policies / "walk.onnx").symlink_to(shared / LEGACY)
    config.write_text(re.sub('"(stand|ground_pick).onnx"', '"none"', DUCK_CONFIG))

    done = laptop(
        *(tmp_path, "duckboard", "bake", "--trust", signer.public),
        *(vendor_disk(), cached_bundle("arm64"), "--board", "zero3"),
        *("--policies", policies, "--config", config, "--out", out / "duck.img"),
    )

    assert done.returncode == 1
    assert re.search(f"slot walk.*{TOO_NARROW}", done.stderr), done.stderr
    assert list(out.iterdir()) == []


def test_the_manuals_first_commands_need_only_the_wheel_and_two_files(laptop, shared, tmp_path):
    own = {
        "etc/robot/robotd.toml": only_walk("/opt/walk.onnx"),
        "opt/walk.onnx": (shared / "policies/duck/walk.onnx").read_bytes(),
    }
    image, home = make_image(tmp_path / "vendor.img", armbian(own)), tmp_path / "home"
    home.mkdir()
    (home / "vendor.img.xz").write_bytes(lzma.compress(image.read_bytes(), preset=0))
    (home / f"duckboard-{__version__}-arm64.tar.gz").symlink_to(cached_bundle("arm64"))
    lines = manual.shell_lines(CHECKOUT / "docs/flash.md")
    keygen, bake, *_ = [command.args for line in lines for command in manual.commands_in(line)]

    for words in (*keygen, "--no-password"), bake:
        done = laptop(home, "duckboard", *words)
        assert done.returncode == 0, done.stderr

    card = Inside(home / "duck.img")
    assert card.link(f"{STATE}/current") == f"releases/{__version__}"
    key = read_key(home / ".minisign/minisign.pub")
    assert key.text in card.text(f"{STATE}/trusted_keys/minisign.pub")
    (home / "duck.img").unlink()
