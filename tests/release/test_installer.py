import json
import os
import stat

import pytest
from click.testing import CliRunner

from duckboard.cli.main import main
from duckboard.config.layers import read_config
from duckboard.config.settings import Settings
from duckboard.paths import Root
from duckboard.release import installer, service, units
from duckboard.release.errors import BadArchive, BadKey, FailedValidation, WrongArchitecture
from duckboard.release.keys import keys_to_trust, trusted_keys
from duckboard.release.machine import Machine
from duckboard.release.units import AGENT, SETTLE
from duckboard.slots.history import History
from tests.support.commands import CHECKOUT
from tests.support.releases import ARCH, STATE, check_report, tree

KEY = "RWQBAgMEBQYHC" + "A" * 43
OTHER_KEY = "RWQCAgMEBQYHC" + "A" * 43


def key_file(folder, text):
    folder.mkdir()
    (folder / "minisign.pub").write_bytes(text.encode())
    return folder / "minisign.pub"


def test_beside_robotd_only_the_commands_are_installed(machine, root):
    assert os.readlink(root / STATE / "current") == "releases/1.0.0"
    assert os.readlink(root / "usr/local/bin/duckboard") == f"/{STATE}/current/bin/duckboard"
    assert machine.units.is_enabled(SETTLE)
    assert not machine.units.is_enabled(AGENT)
    assert not machine.units.robotd_is_masked


def test_without_robotd_the_agent_is_enabled(tmp_path, bundles):
    (tmp_path / "bare").mkdir()
    machine = Machine(Root(tmp_path / "bare"))
    installer.install(machine, bundles("1.0.0"))
    assert machine.units.is_enabled(AGENT)
    assert not machine.units.robotd_is_masked


def test_a_second_install_changes_nothing(root, bundles):
    machine, bundle = Machine(Root(root)), bundles("1.0.0")
    assert installer.install(machine, bundle, take_over=True).changed
    before = tree(root)
    assert not installer.install(machine, bundle, take_over=True).changed
    assert tree(root) == before


def test_the_store_belongs_to_a_new_group_robot(machine, root):
    assert (root / "etc/group").read_text().splitlines()[1:] == ["render:x:999:", "robot:x:998:"]
    store = (root / STATE / "store").stat()
    assert stat.S_IMODE(store.st_mode) == 0o2775
    assert store.st_gid == (998 if os.geteuid() == 0 else os.getegid())


def test_handing_back_leaves_every_file_as_before_the_take_over(machine, root):
    before = tree(root, without=STATE)
    assert service.take_over(machine)
    added = tree(root, without=STATE).items() - before.items()
    assert dict(added) == {
        "etc/systemd/system.control/robotd.service": "/dev/null",
        f"etc/systemd/system/multi-user.target.wants/{AGENT}": f"/etc/systemd/system/{AGENT}",
    }
    assert History(root / STATE).inherits, "the agent must keep what robotd ran"
    assert service.hand_back(machine)
    assert not History(root / STATE).inherits
    assert tree(root, without=STATE) == before
    assert not service.hand_back(machine)


def test_a_take_over_is_refused_when_a_slot_fails(root, bundles):
    machine = Machine(Root(root))
    bundle = bundles("1.0.0", check=check_report("degraded", stand="width is 51"))
    with pytest.raises(FailedValidation, match="slot stand: width is 51"):
        installer.install(machine, bundle, take_over=True)
    assert not machine.units.is_enabled(AGENT)
    assert not machine.units.robotd_is_masked


def test_uninstalling_leaves_the_stock_robot_and_the_owners_files(root, bundles):
    machine, before = Machine(Root(root)), tree(root, without="etc/group")
    installer.install(machine, bundles("1.0.0"), take_over=True)
    (root / STATE / "store/mine.onnx").write_text("mine")
    assert installer.uninstall(machine)
    assert tree(root, without=("etc/group", STATE)) == before
    assert set(tree(root / STATE)) == {"history.jsonl", "store/mine.onnx"}
    assert not installer.uninstall(machine)


def test_on_a_read_only_root_the_units_go_under_run(root, bundles, monkeypatch):
    def is_writable(path):
        return path.is_relative_to(root / "run")

    for module in (units, installer):
        monkeypatch.setattr(module, "is_writable", is_writable)
    before = tree(root, without="etc/group")
    words = ["service", "install", str(bundles("1.0.0")), "--take-over", "--root", str(root)]
    words += ["--trust", str(key_file(root.parent / "key", KEY))]
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output
    assert f"run duckboard as /{STATE}/current/bin/duckboard" in result.output
    assert "To make it last" in result.output
    assert tree(root, without=("etc/group", STATE, "run/")) == before
    assert {f"system/{AGENT}", "system.control/robotd.service"} < set(tree(root / "run/systemd"))


def test_another_program_called_duckboard_is_left_alone(root, bundles):
    other = root / "usr/local/bin/duckboard"
    other.parent.mkdir(parents=True)
    other.write_text("from pip")
    machine = Machine(Root(root))
    installer.install(machine, bundles("1.0.0"))
    installer.uninstall(machine)
    assert other.read_text() == "from pip"


def test_a_foreign_bundle_can_be_laid_without_running_it(root, bundles):
    bundle = bundles("1.0.0", arch="riscv64", files={"bin/duckboard": "#!/nowhere"})
    machine = Machine(Root(root))
    installer.lay_release(root, bundle)
    assert machine.units.is_enabled(AGENT)
    assert machine.units.robotd_is_masked


def test_absolute_links_in_a_card_never_lead_to_this_machine(root, bundles, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (root / "usr").symlink_to(outside)
    installer.lay_release(root, bundles("1.0.0"))
    assert not list(outside.iterdir())


def test_a_damaged_bundle_is_not_installed(root, bundles):
    bundle, before = bundles("1.0.0"), tree(root)
    (bundle / "check.json").write_text("cut sh")
    with pytest.raises(BadArchive, match=r"check\.json has changed"):
        installer.install(Machine(Root(root)), bundle)
    assert tree(root) == before


def test_two_keys_of_one_name_are_both_kept_however_they_were_saved(root, bundles, tmp_path):
    files = [
        key_file(tmp_path / "a", f"untrusted comment: a\n{KEY}\n"),
        key_file(tmp_path / "b", f"\ufeffuntrusted comment: b\r\n{OTHER_KEY} \r\n\r\n"),
        key_file(tmp_path / "c", KEY),
    ]
    installer.install(Machine(Root(root)), bundles("1.0.0"), keys=keys_to_trust(files))
    keys, faults = trusted_keys(Root(root))
    assert (sorted(key.text for key in keys), faults) == ([KEY, OTHER_KEY], [])


def test_a_secret_key_is_refused_before_anything_is_written(root, bundles, tmp_path):
    secret = key_file(tmp_path / "a", f"untrusted comment: minisign secret key\n{'A' * 212}\n")
    before = tree(root)
    with pytest.raises(BadKey) as refusal:
        installer.install(Machine(Root(root)), bundles("1.0.0"), keys=keys_to_trust([secret]))
    assert refusal.value.found == "a secret key"
    assert tree(root) == before


@pytest.mark.parametrize("words", ["service take-over", "release rollback"])
def test_commands_say_when_duckboard_is_not_installed(root, words):
    result = CliRunner().invoke(main, [*words.split(), "--root", str(root), "--json"])
    assert result.exit_code == 1
    assert json.loads(result.stdout)["error"]["code"] == "release.not_installed"


def test_the_example_config_states_the_real_defaults():
    config = read_config(CHECKOUT / "deploy/robotd.example.toml")
    assert (config.settings, config.warnings) == (Settings(), ())
    assert len(config.sources) > 15


@pytest.mark.parametrize("known_by", ["its shell", "its release"])
def test_a_card_of_another_architecture_refuses_this_machines_bundle(root, bundles, known_by):
    other, machine = {"amd64": ("arm64", 183), "arm64": ("amd64", 62)}[ARCH]
    if known_by == "its shell":
        (root / "bin").mkdir()
        (root / "bin/sh").write_bytes(b"\x7fELF".ljust(18, b"\0") + bytes([machine, 0]))
    else:
        installer.lay_release(root, bundles("0.9", arch=other))
    before = tree(root)
    with pytest.raises(WrongArchitecture, match=f"this robot is {other}"):
        installer.install(Machine(Root(root)), bundles("1.0"))
    assert tree(root) == before


def run_service(root, *words):
    return CliRunner().invoke(main, ["service", *map(str, words), "--root", str(root)])


def test_hand_back_needs_a_robotd_but_no_release(machine, root):
    service.take_over(machine)
    robotd = (root / "etc/systemd/system/robotd.service").rename(root / "aside")
    assert "no robotd to hand back to" in run_service(root, "hand-back").stderr
    assert machine.units.is_enabled(AGENT)
    robotd.rename(root / "etc/systemd/system/robotd.service")
    (root / STATE / "current").unlink()
    assert run_service(root, "hand-back").exit_code == 0
    assert not machine.units.robotd_is_masked


def test_take_over_writes_a_unit_that_was_deleted(machine, root):
    service.take_over(machine)
    (root / "etc/systemd/system" / AGENT).unlink()
    assert service.take_over(machine)
    assert machine.units.is_installed(AGENT)


def test_an_archive_in_place_of_its_folder_or_its_signature_is_named(machine, root, tmp_path):
    (signature := tmp_path / "a.tar.gz.minisig").write_text("")
    trust = ("--trust", key_file(tmp_path / "key", KEY))
    assert "unpack it first" in run_service(root, "install", signature, *trust).stderr
    done = CliRunner().invoke(main, ["release", "install", str(signature), "--root", str(root)])
    assert "give a.tar.gz, and leave" in done.stderr
