"""What bake puts on a card, so that it walks and does not only boot."""

import os
import shutil
from pathlib import Path

import pytest

from duckboard.bake.errors import BadOverlay, WouldNotWalk
from duckboard.errors import ConfigFault
from duckboard.model.errors import PolicyFault
from duckboard.policy.synthetic import write_synthetic
from duckboard.release.keys import read_key
from tests.support.baking import STATE, UNITS, Oven, armbian, upper_config
from tests.support.commands import duckboard
from tests.support.guest import DUCK_CONFIG
from tests.support.images import Inside, write_tree
from tests.support.releases import Signer

TOO_NARROW = "observation width is 51, expected 61"


@pytest.fixture
def oven(tmp_path):
    return Oven(tmp_path)


@pytest.fixture
def strict_umask():
    old = os.umask(0o077)
    yield
    os.umask(old)


def test_the_agent_replaces_robotd_and_root_owns_it_whatever_the_umask(oven, request):
    image, key = oven.image(), Signer(oven.folder / "keys").public
    request.getfixturevalue("strict_umask")

    oven.bake(image, trust=(read_key(key),))

    inside = Inside(oven.out)
    wanted = f"{UNITS}/multi-user.target.wants/duckboard.service"
    assert inside.link(wanted) == f"{UNITS}/duckboard.service"
    assert inside.link("/etc/systemd/system.control/robotd.service") == "/dev/null"
    assert inside.link("/usr/local/bin/duckboard") == f"{STATE}/current/bin/duckboard"
    assert inside.text(f"{STATE}/agent.env") == "DUCKBOARD_BODY=fake\n"
    assert key.read_text().split()[-1] in inside.text(f"{STATE}/trusted_keys/minisign.pub")
    assert inside.access(STATE) == "0755 0:0"
    assert inside.access(f"{STATE}/current/bin/duckboard") == "0755 0:0"
    assert inside.access(f"{STATE}/policies/current/velstand.onnx") == "0644 0:0"
    assert inside.access(f"{STATE}/store") == "2775 0:990"


def test_the_servo_port_is_enabled_and_has_no_console(oven):
    settings = "\ufeffoverlay_prefix=rk35xx\r\nextraargs=cma=256M console=ttyS2,1500000 quiet\r\n"
    extlinux = "label a\n  append ro console=ttyFIQ0,1500000n8 console=tty1 console=ttyS21\n"
    files = {"boot/armbianEnv.txt": settings, "boot/extlinux/extlinux.conf": extlinux}

    oven.bake(oven.image(armbian(files)))

    inside = Inside(oven.out)
    assert inside.text("/boot/armbianEnv.txt").splitlines() == [
        "extraargs=cma=256M quiet",
        "console=display",
        "overlay_prefix=rk3568",
        "overlays=uart2-m0",
    ]
    assert inside.text("/boot/extlinux/extlinux.conf").endswith(" ro console=tty1 console=ttyS21\n")
    for port in ("ttyS2", "ttyFIQ0"):
        assert inside.link(f"{UNITS}/serial-getty@{port}.service") == "/dev/null"


def test_the_console_stays_where_the_servos_are_on_another_port(oven):
    oven.bake(config=oven.config('[bus]\nport = "/dev/ttyUSB0"\n'))

    inside = Inside(oven.out)
    assert "console=both" in inside.text("/boot/armbianEnv.txt")
    assert not inside.exists(f"{UNITS}/serial-getty@ttyS2.service")
    assert inside.link(f"{UNITS}/serial-getty@ttyUSB0.service") == "/dev/null"


@pytest.mark.parametrize(
    "root",
    [
        armbian(without="boot/armbianEnv.txt"),
        armbian({"boot/dtb/rockchip/overlay/rk3568-spi3.dtbo": ""}, without="boot/dtb"),
    ],
    ids=["no settings", "no overlay"],
)
def test_an_armbian_whose_uart_cannot_be_enabled_is_refused(oven, root):
    assert "UART overlay uart2-m0" in oven.refusal(WouldNotWalk, oven.image(root))


def test_what_would_make_two_cards_alike_is_taken_out(oven):
    files = {
        "var/lib/dbus/machine-id": "0123456789abcdef0123456789abcdef\n",
        "var/lib/systemd/random-seed": "seed",
    }

    oven.bake(oven.image(armbian(files)))

    inside = Inside(oven.out)
    assert inside.text("/etc/machine-id") == ""
    assert inside.link("/var/lib/dbus/machine-id") == "/etc/machine-id"
    assert not inside.exists("/var/lib/systemd/random-seed")


def sharing(report):
    return [warning for warning in report.warnings if "every card will share" in warning]


def test_the_images_host_keys_give_way_to_the_cards_own_but_an_overlays_stay(oven):
    """The RSA key is as on an image of a baked card that has booted."""
    files = {
        "usr/bin/ssh-keygen": "",
        "etc/ssh/ssh_host_ed25519_key": "the vendor's",
        "etc/ssh/ssh_host_ed25519_key.pub": "the vendor's",
        "etc/ssh/ssh_host_ecdsa_key": "the vendor's",
        "etc/ssh/ssh_host_rsa_key": Path("/var/lib/robot/ssh/ssh_host_rsa_key"),
        "var/lib/robot/ssh/ssh_host_rsa_key": "another card's",
    }
    overlay = write_tree(oven.folder / "overlay", {"etc/ssh/ssh_host_ecdsa_key": "chosen"})

    report = oven.bake(oven.image(armbian(files)), overlay=overlay)

    inside = Inside(oven.out)
    for name in "ssh_host_ed25519_key", "ssh_host_ed25519_key.pub", "ssh_host_rsa_key":
        assert inside.link(f"/etc/ssh/{name}") == f"/var/lib/robot/ssh/{name}"
        assert not inside.exists(f"/var/lib/robot/ssh/{name}")
    assert "for kind in ed25519 rsa;" in inside.text(f"{UNITS}/ssh-host-keys.service")
    assert inside.text("/etc/ssh/ssh_host_ecdsa_key") == "chosen"
    assert sharing(report) == ["every card will share the SSH host keys of the overlay"]


@pytest.mark.parametrize("key", ["ssh/ssh_host_rsa_key", "dropbear/dropbear_rsa_host_key"])
def test_host_keys_that_the_card_could_not_make_again_stay_and_are_named(oven, key):
    report = oven.bake(oven.image(armbian({f"etc/{key}": "the vendor's"})))

    assert Inside(oven.out).text(f"/etc/{key}") == "the vendor's"
    assert len(sharing(report)) == 1


def test_the_board_joins_a_config_as_windows_saves_it(oven):
    oven.bake(config=oven.config("\ufeff# mine\r\n\r\n[audio]\r\nvolume = 3\r\n"), board="beta")

    inside = Inside(oven.out)
    assert upper_config(inside) == {"audio": {"volume": 3}, "board": {"version": "beta"}}
    assert inside.text("/var/lib/robot/robotd.toml").startswith("# mine\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[board]\nversion = "beta"', "is for the board beta, and --board is zero3"),
        ('[policy]\naction_scale = "big"', "policy.action_scale"),
        ("[policy", "not valid TOML"),
        ('[bus]\nprotocol = "feetech"', "bus.protocol marks a robot with other servos"),
    ],
)
def test_a_config_that_would_not_walk_is_refused(oven, text, words):
    assert words in oven.refusal(ConfigFault, config=oven.config(text), body=None)


def test_trained_policies_make_a_card_for_real_servos(oven, shared):
    policies = shutil.copytree(shared / "policies/duck", oven.folder / "run")
    policies.chmod(0o755)
    for file in (shared / "policies/exporters").glob("torch_external.*"):
        shutil.copy(file, policies)
    (policies / "checkpoint.pt").write_text("not for the robot")

    report = oven.bake(policies=policies, config=oven.config(DUCK_CONFIG), body=None)

    inside = Inside(oven.out)
    assert [slot["slot"] for slot in report.slots] == ["walk", "stand", "ground_pick"]
    assert report.warnings == []
    assert inside.exists(f"{STATE}/policies/current/torch_external.onnx.data")
    assert not inside.exists(f"{STATE}/policies/current/checkpoint.pt")
    assert not inside.exists(f"{STATE}/agent.env")


def test_a_packed_set_keeps_its_version(oven):
    packed = duckboard(
        "release", "pack", oven.policies, "--version", "2.1", "--out", oven.folder
    ).stdout.strip()

    oven.bake(policies=Path(packed))

    assert Inside(oven.out).link(f"{STATE}/policies/current") == "2.1"


def test_the_images_own_policies_are_the_ones_that_are_validated(oven, shared):
    stock = {f"opt/robot/policies/v1/{f.name}": f.read_bytes() for f in oven.policies.iterdir()}
    exported = (shared / "policies/exporters").glob("torch_external.*")
    files = {
        **stock,
        **{f"home/duck/{file.name}": file.read_bytes() for file in exported},
        "opt/robot/policies/current": Path("/opt/robot/policies/v1"),
        "etc/robot/robotd.toml": '[policy]\nstand = "/home/duck/torch_external.onnx"\n',
    }

    report = oven.bake(oven.image(armbian(files)), policies=None)

    assert [slot["path"] for slot in report.slots[:2]] == [
        "/opt/robot/policies/current/velstand.onnx",
        "/home/duck/torch_external.onnx",
    ]


def test_a_card_with_no_policies_is_refused(oven):
    said = oven.refusal(WouldNotWalk, policies=None)

    assert "slot walk: /opt/robot/policies/current/velstand.onnx" in said
    assert "--policies" in said


def test_a_policy_that_is_only_on_this_machine_is_refused(oven):
    config = oven.config(f'[policy]\nstand = "{oven.policies / "velstand.onnx"}"\n')

    assert "slot stand" in oven.refusal(WouldNotWalk, config=config)


@pytest.mark.parametrize("name", ["roulade.onnx", "in_no_slot.onnx"])
def test_a_bad_policy_never_reaches_a_card(oven, name):
    write_synthetic(oven.policies / name, observation_width=51)

    assert f"{name}: {TOO_NARROW}" in oven.refusal(WouldNotWalk)


def test_a_file_that_is_no_model_is_named_by_its_own_path(oven):
    (oven.policies / "velstand.onnx").write_text("<html>")

    assert oven.refusal(PolicyFault).startswith(str(oven.policies / "velstand.onnx"))


def test_synthetic_policies_are_refused_for_real_servos(oven):
    assert "may never drive real servos" in oven.refusal(WouldNotWalk, body=None)


def test_an_overlay_gets_the_owners_and_modes_that_its_files_need(oven):
    awkward = 'opt/a "b" c/-x <12>; $HOME é\\'
    overlay = write_tree(
        oven.folder / "overlay",
        {
            "root/.ssh/authorized_keys": "ssh-ed25519 AAAA root\n",
            "home/duck/.ssh/authorized_keys": "ssh-ed25519 AAAA duck\n",
            "home/stranger/notes": "",
            "etc/NetworkManager/system-connections/lab.nmconnection": "psk=secret\n",
            "etc/shadow": "new\n",
            "etc/resolv.conf": "nameserver\n",
            "lib/tool": "#!/bin/sh\n",
            "opt/long": Path("/" + "x" * 80),
            ".git/HEAD": "",
            awkward: "odd",
        },
    )
    for path in overlay.rglob("*"):
        if not path.is_symlink():
            path.chmod(0o777 if path.is_dir() or path.name == "tool" else 0o666)
            if os.geteuid() == 0:
                os.chown(path, 4242, 4242)
    image = oven.image(armbian({"etc/shadow": "old\n", "etc/resolv.conf": Path("/run/resolv")}))
    Inside(image).debugfs("sif /etc/shadow mode 0100640", "sif /etc/shadow gid 42")

    report = oven.bake(image, overlay=overlay)

    inside = Inside(oven.out)
    expected = {
        "/root/.ssh": "0700 0:0",
        "/root/.ssh/authorized_keys": "0600 0:0",
        "/home": "0755 0:0",
        "/home/duck/.ssh": "0700 1000:1001",
        "/home/duck/.ssh/authorized_keys": "0600 1000:1001",
        "/etc/NetworkManager/system-connections/lab.nmconnection": "0600 0:0",
        "/etc/shadow": "0640 0:42",
        "/etc/resolv.conf": "0644 0:0",
        "/usr/lib/tool": "0755 0:0",
    }
    assert {path: inside.access(path) for path in expected} == expected
    assert inside.text("/etc/shadow") == "new\n"
    assert inside.text(f"/{awkward}") == "odd"
    assert inside.link("/lib") == "usr/lib"
    assert not inside.exists("/.git")
    assert any("/home/stranger" in warning for warning in report.warnings)


def test_a_link_in_the_image_never_leads_an_overlay_onto_this_machine(oven):
    ours = write_tree(oven.folder / "ours", {"file": "this machine's"})
    overlay = write_tree(oven.folder / "overlay", {"srv/file": "the card's"})

    oven.bake(oven.image(armbian({"srv": ours})), overlay=overlay)

    assert (ours / "file").read_text() == "this machine's"
    assert Inside(oven.out).text(f"{ours}/file") == "the card's"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"etc": "text"}, "is a file, expected a folder"),
        ({"etc/passwd/x": ""}, "is a folder, expected a file"),
        ({"two\nlines": ""}, "a line break"),
    ],
)
def test_an_overlay_that_does_not_fit_the_image_is_refused(oven, files, words):
    overlay = write_tree(oven.folder / "overlay", files)

    assert words in oven.refusal(BadOverlay, overlay=overlay)
