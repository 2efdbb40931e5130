"""Which images bake understands, where it puts the payload, and how it makes room."""

import lzma
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from duckboard import programs
from duckboard.bake.errors import BadOutput, HiddenByMount, NoRoom, UnknownImage
from duckboard.bake.ext4 import Ext4
from duckboard.cli.main import main
from duckboard.programs import ProgramFailed, run
from tests.support.baking import ARMBIAN_ENV, STATE, UNITS, Oven, armbian
from tests.support.commands import duckboard
from tests.support.images import MIB, Inside, format_at, sfdisk, table_of
from tests.support.releases import Signer, derived_bundle, stand_in_bundle
from tools.emulation.user_mode import qemu

DATA = {"mib": 16, "label": "robot data", "files": {"owner.txt": "kept"}}


@pytest.fixture
def oven(tmp_path):
    return Oven(tmp_path)


def with_ballast(oven, files):
    oven.bundle = derived_bundle(oven.bundle, oven.folder, "1.0.1", files)


def ballast(mib):
    return {"ballast": random.Random(0).randbytes(mib * MIB // 2).hex()}


def test_a_packed_image_gives_a_packed_card_with_a_checksum_that_sha256sum_accepts(oven):
    packed = oven.folder / "vendor.img.xz"
    packed.write_bytes(lzma.compress(oven.image().read_bytes(), preset=0))
    oven.out = oven.folder / "my cards?" / "a duck.img.xz"

    oven.bake(packed)

    assert sorted(os.listdir(oven.out.parent)) == ["a duck.img.xz", "a duck.img.xz.sha256"]
    subprocess.run(["sha256sum", "-c", f"{oven.out}.sha256"], cwd=oven.out.parent, check=True)
    card = oven.folder / "card.img"
    card.write_bytes(lzma.decompress(oven.out.read_bytes()))
    assert Inside(card).link(f"{STATE}/current") == "releases/1.0.0"
    assert table_of(card)["partitions"][0]["size"] == 48 * 2048, "it had room, so must not grow"


@pytest.mark.parametrize("label", ["gpt", "dos"])
def test_a_full_root_grows_and_keeps_its_names_its_files_and_the_boot_loader(oven, label):
    image = oven.image(armbian(mib=8), label=label)
    with image.open("r+b") as file:
        file.seek(64 * 512)
        file.write(b"U-Boot")
    with_ballast(oven, ballast(12))

    report = oven.bake(image, spare_mib=10)

    before, after = table_of(image), table_of(oven.out)
    assert after["id"] == before["id"]
    (old,), (new,) = before["partitions"], after["partitions"]
    assert {key for key in old if old[key] != new[key]} == {"node", "size"}
    assert new["size"] * 512 > 22 * MIB
    assert "No errors detected" in sfdisk(oven.out, "--verify")
    assert oven.out.read_bytes()[64 * 512 :].startswith(b"U-Boot")
    inside = Inside(oven.out)
    assert inside.is_sound()
    assert inside.text("/etc/armbian-release") == "BOARD=radxa-zero3\n"
    assert inside.text(f"{STATE}/current/ballast") == ballast(12)["ballast"]
    assert any(note.startswith("grew partition 1 (ext4) from 8 to") for note in report.notes)


def test_the_room_for_updates_is_what_df_will_show_and_has_inodes(oven):
    oven.bake(oven.image(armbian(options=("-m", "40", "-N", "256"))), spare_mib=30)

    stats = dict(re.findall(r"(?m)^(.+): +(\d+)$", Inside(oven.out).debugfs("stats -h")))
    blocks = int(stats["Free blocks"]) - int(stats["Reserved block count"])
    assert blocks * int(stats["Block size"]) >= 30 * MIB
    assert int(stats["Free inodes"]) >= 470


def test_a_root_that_is_short_of_inodes_grows_too(oven):
    with_ballast(oven, {f"file{number}": "x" for number in range(150)})

    oven.bake(oven.image(armbian(mib=16, options=("-N", "128"))))

    assert Inside(oven.out).text(f"{STATE}/current/file149") == "x"


def test_a_logical_partition_grows_with_the_extended_one_around_it(oven):
    image = oven.folder / "vendor.img"
    image.write_bytes(bytes(10 * MIB))
    sfdisk(image, stdin="label: dos\nstart=1MiB, size=9MiB, type=5\nstart=2MiB, size=8MiB\n")
    format_at(image, 2, **armbian(mib=8))

    oven.bake(image, spare_mib=20)

    assert "No errors detected" in sfdisk(oven.out, "--verify")
    assert Inside(oven.out, 5).is_sound()


def test_a_full_root_that_another_partition_follows_is_refused_with_both_figures(oven):
    with_ballast(oven, ballast(12))

    said = oven.refusal(NoRoom, oven.image(armbian(mib=8), DATA))

    assert "no room on partition 1 (ext4), which cannot grow because partition 2" in said
    assert "MiB and" in said


@pytest.mark.parametrize(
    ("mounting", "inside"),
    [
        ({"etc/fstab": "LABEL=robot\\040data /var/lib/robot/ ext4 defaults 0 2\r\n"}, ""),
        ({"etc/fstab": "# data\n/dev/mmcblk0p2\t/var\text4"}, "/lib/robot"),
        ({"etc/fstab": "PARTLABEL=part2 /data\n/data /var/lib/robot none bind"}, ""),
        ({"etc/fstab": "PARTLABEL=part2 /data", "var/lib/robot": Path("../../data/r")}, "/r"),
        (
            {
                "usr/lib/systemd/system/var-lib-robot.mount": "[Mount]\nWhere=/var/lib/robot\n"
                "What=/dev/disk/by-partlabel/part2\n"
            },
            "",
        ),
    ],
    ids=["label", "over /var", "bind", "link", "unit"],
)
def test_the_payload_goes_onto_the_partition_that_will_be_mounted(oven, mounting, inside):
    data = DATA | {"files": {"r": None, **DATA["files"]}}

    oven.bake(oven.image(armbian(mounting), data))

    root, data = Inside(oven.out, 1), Inside(oven.out, 2)
    assert data.link(f"{inside}/duckboard/current") == "releases/1.0.0"
    assert data.text("/owner.txt") == "kept"
    assert root.exists(f"{UNITS}/duckboard.service")
    assert not root.exists(STATE)


def test_an_mbr_partition_is_found_by_its_partuuid_and_by_its_uuid(oven):
    uuid = "c0ffee00-1234-4234-8234-123456789abc"
    fstab = f'PARTUUID=0BADCAFE-02 /var/lib/robot ext4\nUUID="{uuid}" /boot ext4\n'
    boot = {"mib": 8, "files": {"armbianEnv.txt": ARMBIAN_ENV}, "options": ("-U", uuid)}
    image = oven.image(armbian({"etc/fstab": fstab}), DATA, boot, label="dos")
    run("sfdisk", "--disk-id", image, "0x0badcafe", env={"PATH": "/usr/sbin:/sbin"})

    oven.bake(image)

    assert Inside(oven.out, 2).exists("/duckboard/current")
    assert "uart2-m0" in Inside(oven.out, 3).text("/armbianEnv.txt")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tmpfs /var/lib/robot tmpfs", "/etc/fstab mounts tmpfs over /var/lib/robot"),
        ("LABEL=made-at-boot /var ext4", "LABEL=made-at-boot, no partition of this image"),
        ("/dev/mmcblk0p2 /var/lib/robot ext4", "partition 2 (unknown)"),
        ("overlay /etc overlay", "mounts overlay over /etc"),
    ],
)
def test_a_mount_that_would_hide_our_files_is_refused_by_name(oven, line, words):
    image = oven.image(armbian({"etc/fstab": line}, without="etc/armbian"), {"mib": 4, "kind": ""})

    assert words in oven.refusal(HiddenByMount, image)


def test_armbians_settings_are_found_on_a_fat_boot_partition(oven):
    boot = {"mib": 8, "kind": "vfat", "label": "BOOT", "files": {"armbianEnv.txt": ARMBIAN_ENV}}
    root = armbian({"etc/fstab": "LABEL=BOOT /boot vfat"}, without="boot")

    oven.bake(oven.image(boot, root, label="dos"))

    settings = run("mtype", "-i", f"{oven.out}@@{MIB}", "::armbianEnv.txt").splitlines()
    assert {"console=display", "overlays=i2c3 uart2-m0"} <= set(settings)


def test_two_roots_need_a_choice(oven):
    image = oven.image(armbian(mib=16), armbian(mib=16))

    assert "--root-partition" in oven.refusal(UnknownImage, image)
    oven.bake(image, root_partition=2)

    assert [Inside(oven.out, number).exists(STATE) for number in (1, 2)] == [False, True]


def test_a_baked_card_can_be_baked_again(oven):
    oven.bake()
    first = oven.out.rename(oven.folder / "first.img")
    with_ballast(oven, {})

    oven.bake(first, policies=None, body=None, board="beta")

    inside = Inside(oven.out)
    assert inside.link(f"{STATE}/current") == "releases/1.0.1"
    assert inside.text("/boot/armbianEnv.txt") == Inside(first).text("/boot/armbianEnv.txt")
    assert inside.text("/var/lib/robot/robotd.toml") == '[board]\nversion = "beta"\n'


def test_images_that_bake_does_not_understand_are_refused_for_what_they_are(oven):
    def refusal(content):
        (oven.folder / "other.img").write_bytes(content)
        return oven.refusal(UnknownImage, oven.folder / "other.img")

    whole = oven.image(armbian(mib=8), label="dos").read_bytes()
    assert "other.img: has no partitions | no partition table" in refusal(b"<html>Not Found")
    assert "no partition table" in refusal(b"")
    assert "a bare ext4 file system" in refusal(whole[MIB:])
    assert "cut short: partition 1 ends outside it" in refusal(whole[: 4 * MIB])
    assert "damaged or cut short" in refusal(lzma.compress(whole, preset=0)[:-200])


def test_another_kind_of_system_is_refused(oven):
    x86_shell = b"\x7fELF".ljust(18, b"\0") + b"\x3e\0"
    assert "not a system for ARM64" in oven.refusal(
        UnknownImage, oven.image(armbian({"bin/sh": x86_shell}))
    )


def test_an_image_with_no_systemd_is_refused(oven):
    said = oven.refusal(UnknownImage, oven.image(DATA))

    assert "has no ext4 root with systemd | partition 1 (ext4)" in said


def test_a_damaged_file_system_is_refused(oven):
    image = oven.image()
    Inside(image).debugfs("clri /etc", "ssv state 2")

    assert "its partition 1 (ext4) cannot be used" in oven.refusal(UnknownImage, image)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("write ", "write /missing ", "debugfs failed"),
        ("mode 0100755", "mode 0100644", "does not read back as it was written"),
    ],
)
def test_a_write_that_goes_wrong_is_noticed_though_debugfs_exits_0(
    oven, monkeypatch, old, new, words
):
    real = Ext4._debugfs

    def garbled(self, commands, *options):
        return real(self, [command.replace(old, new) for command in commands], *options)

    monkeypatch.setattr(Ext4, "_debugfs", garbled)

    assert words in oven.refusal(ProgramFailed)


def test_the_output_is_never_the_input_a_device_or_unasked_an_earlier_card(oven):
    image = oven.image()
    (oven.folder / "alias.img").symlink_to(image)
    os.mkfifo(oven.folder / "device.img")
    (oven.folder / "old.img").write_text("an earlier card")

    for name, replace, words in [
        ("alias.img", True, "is the input"),
        ("device.img", True, "a folder or a device"),
        ("card.zip", True, "no image's name"),
        ("old.img", False, "already exists"),
    ]:
        oven.out = oven.folder / name
        with pytest.raises(BadOutput, match=words):
            oven.bake(image, replace=replace)

    assert oven.out.read_text() == "an earlier card"
    oven.bake(image, replace=True)
    assert Inside(oven.out).exists(STATE)


def test_the_command_needs_a_board_a_real_body_a_key_and_an_arm64_bundle(oven):
    bundle = stand_in_bundle(oven.folder, "1.0.0", arch="amd64")
    image, keys = oven.image(), oven.folder / "keys"
    env = {"DUCKBOARD_QEMU": str(qemu()), "MINISIGN_CONFIG_DIR": str(keys), "SUDO_USER": ""}

    def bake(*options):
        return duckboard("bake", image, bundle, "--out", oven.out, *options, env=env)

    no_board = bake()
    no_body = bake("--board", "beta", "--body", "servos")
    no_key = bake("--board", "beta")
    Signer(keys)
    other_arch = bake("--board", "Beta")

    assert [done.returncode for done in (no_board, no_body, no_key, other_arch)] == [2, 2, 1, 1]
    assert "--board" in no_board.stderr
    assert "expected twin, bus, fake or sim:HOST:PORT" in no_body.stderr
    assert "duckboard release keygen" in no_key.stderr
    assert "is a bundle for amd64" in other_arch.stderr
    assert not oven.out.parent.exists()


def test_all_missing_programs_are_named_at_once_before_anything_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(programs.shutil, "which", lambda name, **_: name == "blkid" and name)
    monkeypatch.delenv("DUCKBOARD_QEMU", raising=False)
    monkeypatch.chdir(tmp_path)

    done = CliRunner().invoke(main, "bake no.img no.tar.gz --board zero3 --out duck.img.xz")

    assert done.exit_code == 3
    assert "debugfs, e2fsck, mcopy, mmd, resize2fs, sfdisk, xz, qemu-aarch64" in done.stderr
    assert "sudo apt-get install e2fsprogs fdisk mtools qemu-user xz-utils\n" in done.stderr
    assert list(tmp_path.iterdir()) == []
