"""Updates in a folder, where the slot validation is the gate. tests/system has the signatures."""

import os
import shutil
import tarfile

import pytest

from duckboard.model.errors import PolicyFault
from duckboard.paths import POLICY_SETS, STOCK_POLICY_DIR, default_policy_dir
from duckboard.policy.synthetic import write_synthetic
from duckboard.release import installer, update
from duckboard.release.activation import exclusively
from duckboard.release.contents import Kind
from duckboard.release.errors import Busy, Downgrade, FailedValidation, NotInstalled
from duckboard.release.history import HISTORY, read_history
from duckboard.release.payload import from_folder
from duckboard.release.policy_sets import staged_set
from tests.support.commands import duckboard
from tests.support.releases import STATE, check_report, stand_in_bundle, tree

BAD_KEY = {"message": "unknown mode", "path": "/var/lib/robot/robotd.toml"}


def releases(root):
    return sorted(os.listdir(root / STATE / "releases"))


def story(machine):
    return [(entry.name, entry.event) for entry in read_history(machine.root)]


def install_set(machine, folder, version, **policy):
    folder.mkdir(exist_ok=True)
    write_synthetic(folder / "spare.onnx", **policy)
    with staged_set(folder, folder.iterdir(), version) as staged, exclusively(machine):
        return update.install_payload(machine, from_folder(Kind.POLICIES, staged), False)


def test_the_last_good_release_is_kept_and_older_ones_are_pruned(machine, root, bundles):
    for version in ("1.9.0", "1.10.0"):
        installer.install(machine, bundles(version))
    with pytest.raises(FailedValidation):
        installer.install(machine, bundles("2.0.0", check=check_report("degraded", walk="no")))
    assert releases(root) == ["1.10.0", "1.9.0"]
    assert (root / "etc/systemd/system/duckboard.service").read_text().endswith("# 1.10.0\n")
    assert story(machine)[-3:] == [("1.10.0", "trial"), ("1.10.0", "kept"), ("2.0.0", "refused")]
    assert [entry.number for entry in read_history(machine.root)] == [1, 2, 3, 4, 5, 6]


def test_a_downgrade_needs_its_flag(machine, bundles):
    older = bundles("1.0.0rc1")
    with pytest.raises(Downgrade):
        installer.install(machine, older)
    assert installer.install(machine, older, allow_downgrade=True).version == "1.0.0rc1"


def test_another_build_of_the_same_version_goes_beside_the_running_one(machine, root, tmp_path):
    installer.install(machine, stand_in_bundle(tmp_path, "1.0.0", files={"new": "build"}))
    assert releases(root) == ["1.0.0", "1.0.0_2"]
    assert (root / STATE / "current/new").exists()


def test_installing_again_mends_a_damaged_release(machine, root, tmp_path):
    (root / STATE / "current/bin/duckboard").write_text("a bad sector")
    assert installer.install(machine, stand_in_bundle(tmp_path, "1.0.0")).changed
    assert (root / STATE / "current/bin/duckboard").read_text().startswith("#!")


@pytest.mark.parametrize(
    ("release", "reason"),
    [
        ({"check": check_report("degraded", stand="opset 9")}, "stand no longer loads: opset 9"),
        ({"check": check_report("unhealthy")}, "unhealthy"),
        ({"check": check_report("degraded") | {"config_error": BAD_KEY}}, "unknown mode"),
        ({"check": {"ok": False, "error": {"message": "no runtime", "path": None}}}, "no runtime"),
        ({"files": {"bin/duckboard": "#!/bin/sh\nkill -SEGV $$"}}, "status -11"),
        ({"files": {"bin/duckboard": "#!/nowhere"}}, "does not run"),
        ({"files": {"bin/duckboard": "#!/bin/sh\necho fine"}}, "status 0"),
    ],
)
def test_a_release_that_fails_this_robots_slots_is_refused(machine, root, bundles, release, reason):
    with pytest.raises(FailedValidation, match=reason):
        installer.install(machine, bundles("2.0.0", **release))
    assert releases(root) == ["1.0.0"]


def test_a_slot_that_was_already_broken_does_not_block_an_update(machine, root, bundles):
    broken = check_report("degraded", stand="no such file")
    installer.lay_release(root, bundles("1.1.0", check=broken))
    assert installer.install(machine, bundles("2.0.0", check=broken)).changed


def test_a_rollback_goes_back_once_and_never_forward(machine, root, bundles):
    with pytest.raises(NotInstalled, match="none was installed before"):
        update.roll_back(machine, Kind.RELEASE)
    newer = bundles("2.0.0")
    installer.install(machine, newer)
    assert update.roll_back(machine, Kind.RELEASE).version == "1.0.0"
    with pytest.raises(NotInstalled, match="is newer"):
        update.roll_back(machine, Kind.RELEASE)
    assert installer.install(machine, newer).changed
    assert releases(root) == ["1.0.0", "2.0.0"]


def test_a_damaged_previous_release_is_not_rolled_back_to(machine, root, bundles):
    installer.install(machine, bundles("2.0.0"))
    (root / STATE / "previous/check.json").unlink()
    with pytest.raises(NotInstalled, match=r"check\.json is missing"):
        update.roll_back(machine, Kind.RELEASE)


def test_two_installs_cannot_interleave(machine, root, bundles):
    before = tree(root)
    with exclusively(machine), pytest.raises(Busy):
        installer.install(machine, bundles("2.0.0"))
    assert tree(root) == before


def test_a_garbled_history_blocks_nothing(machine, bundles):
    with machine.root.locate(HISTORY).open("ab") as file:
        file.write(b'\xff\0\n[]\n{"number": "x"}\n{"numb')
    installer.install(machine, bundles("2.0.0"))
    assert story(machine) == [("1.0.0", "installed"), ("2.0.0", "trial"), ("2.0.0", "kept")]


def test_rolling_back_the_first_policy_set_returns_to_the_stock_one(machine, tmp_path):
    install_set(machine, tmp_path / "set", "1")
    assert default_policy_dir(machine.root) == POLICY_SETS / "current"
    assert update.roll_back(machine, Kind.POLICIES).version == "stock"
    assert default_policy_dir(machine.root) == STOCK_POLICY_DIR
    assert machine.store(Kind.POLICIES).current is None


def test_one_bad_file_refuses_a_set_even_if_no_slot_uses_it(machine, root, tmp_path):
    with pytest.raises(PolicyFault, match="51"):
        install_set(machine, tmp_path / "set", "1", observation_width=51)
    assert not tree(root / STATE / "policies")


@pytest.mark.slow
def test_pack_takes_a_sets_own_files_and_gives_the_same_bytes_twice(tmp_path):
    write_synthetic(tmp_path / "velstand.onnx")
    (tmp_path / "manifest.json").write_text('{"policies": [{"file": "velstand.onnx"}]}')
    (tmp_path / "minisign.key").write_text("a secret")
    archive, packed = tmp_path / "policies-1.2.tar.gz", []
    for _ in range(2):
        assert (
            duckboard("release", "pack", tmp_path, "--version", "1.2", "--out", tmp_path).returncode
            == 0
        )
        packed.append(archive.read_bytes())
    assert packed[0] == packed[1]
    with tarfile.open(archive) as tar:
        names = [name.removeprefix("policies-1.2/") for name in tar.getnames()]
    assert names == ["manifest.json", "set.json", "velstand.onnx"]


@pytest.mark.slow
def test_pack_refuses_a_set_that_no_slot_would_use_unless_the_config_names_a_file(tmp_path):
    write_synthetic(tmp_path / "mine.onnx")
    (tmp_path / "robotd.toml").write_text('[policy]\nwalk = "mine.onnx"\n')
    pack = ("pack", tmp_path, "--version", "1", "--out", tmp_path / "dist")
    refused = duckboard("release", *pack)
    assert refused.returncode == 1
    assert "velstand.onnx" in refused.stderr
    assert not (tmp_path / "dist").exists()
    assert duckboard("release", *pack, "--config", tmp_path / "robotd.toml").returncode == 0


def damage(root, name):
    (root / STATE / "releases" / name / "deploy/duckboard.service").write_text("damaged")


def test_mending_a_damaged_release_keeps_the_last_good_one(machine, root, bundles):
    installer.install(machine, second := bundles("1.1.0"))
    damage(root, "1.1.0")
    installer.install(machine, second)
    assert releases(root) == ["1.0.0", "1.1.0_2"]
    assert update.roll_back(machine, Kind.RELEASE).version == "1.0.0"


def test_a_second_rollback_does_not_bring_back_another_build_of_the_same_version(machine, tmp_path):
    installer.install(machine, stand_in_bundle(tmp_path, "1.0.0", files={"new": "build"}))
    update.roll_back(machine, Kind.RELEASE)
    with pytest.raises(NotInstalled, match=r"1\.0\.0_2, is newer"):
        update.roll_back(machine, Kind.RELEASE)


@pytest.mark.slow
@pytest.mark.parametrize("rest", ["", "[broken"])
def test_pruning_spares_an_owners_copy_and_a_set_that_the_config_names(
    machine, root, tmp_path, rest
):
    sets = machine.root.locate(POLICY_SETS)
    install_set(machine, tmp_path / "set", "1")
    for copy in ("mine", "1.bak", "7"):
        shutil.copytree(sets / "1", sets / copy)
    config = root / "var/lib/robot/robotd.toml"
    config.write_text(f'[policy]\nwalk = "{POLICY_SETS}/1/spare.onnx"\n{rest}')
    for version in "23":
        install_set(machine, tmp_path / "set", version)
    assert {"1", "mine", "1.bak", "7"} <= set(os.listdir(sets))
    config.write_text("")
    install_set(machine, tmp_path / "set", "4")
    assert set(os.listdir(sets)) == {"3", "4", "mine", "1.bak", "7", "current", "previous"}


def test_a_line_of_history_with_an_endless_number_is_skipped(machine):
    before = story(machine)
    with machine.root.locate(HISTORY).open("a") as file:
        file.write('{"number": 1e999, "kind": "a", "name": "b", "event": "c", "reason": "d"}\n')
    assert story(machine) == before
