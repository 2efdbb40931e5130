"""Signed updates of a running robot, under a real systemd. Nobody steps in."""

import hashlib
import json
import shutil

import onnx
import pytest

from duckboard.release.contents import file_digest
from tests.support.commands import duckboard
from tests.support.guest import DUCK_CONFIG, Guest
from tests.support.releases import archive_of, derived_bundle, stand_in_bundle
from tests.support.updates import (
    NEW,
    OLD,
    STATE,
    last_event,
    owners_files,
    release,
    send,
    settled_release,
)
from tools.bundle.build import unpacked_bundle
from tools.bundle.layout import PACKAGES, PYTHON
from tools.host.wheels import install_pinned

# The real duckboard with one fault planted. It borrows the running release's files, which saves
# the emulator from unpacking them again.
_LAUNCHER = f"""\
#!/bin/sh
exec {STATE}/releases/{OLD}/bin/python -c '
import ctypes, itertools, sys, time
from duckboard.bodies.fake import FakeBody
from duckboard.cli.main import main
if sys.argv[1] == "agent":
    FAULT
main()' "$@"
"""
CRASH = "ctypes.string_at(0)"
STALL = (
    "read, ticks = FakeBody.read, itertools.count(); "
    "FakeBody.read = lambda *all: read(*all) if next(ticks) < 100 else time.sleep(3600)"
)


@pytest.fixture
def faulty(signer, tmp_path):
    def archive(fault):
        files = {"bin/duckboard": _LAUNCHER.replace("FAULT", fault)}
        return signer.sign(archive_of(stand_in_bundle(tmp_path, NEW, arch="arm64", files=files)))

    return archive


@pytest.fixture
def watched(good_update, tmp_path):
    with Guest(good_update.frozen["watching"], tmp_path / "watched") as guest:
        assert guest.run(f"readlink {STATE}/current").stdout == f"releases/{NEW}\n"
        yield guest


def walk_digest(robot):
    return robot.call("robot.policies")["slots"][0]["digest"]


def test_a_good_release_is_kept_until_it_is_rolled_back_on_request(good_update, tmp_path):
    with Guest(good_update.frozen["kept"], tmp_path / "kept") as robot:
        assert settled_release(robot) == NEW
        assert last_event(robot)["reason"] == "no worse for 30 s"
        assert owners_files(robot) == good_update.owners_files

        assert release(robot, "rollback --watch 0")["outcome"] == "restored"
        assert settled_release(robot) == OLD


@pytest.mark.parametrize(
    ("fault", "in_the_journal"),
    [(CRASH, "status=11/SEGV"), (STALL, "duckboard.service: Watchdog timeout")],
    ids=["crashes", "stalls"],
)
def test_a_bad_release_ends_with_the_old_one_running(robot, faulty, fault, in_the_journal):
    before = owners_files(robot)

    report = release(robot, f"install {send(robot, faulty(fault))}")

    assert report["outcome"] == "rolled_back"
    assert in_the_journal in robot.log("journal")
    assert settled_release(robot) == OLD
    assert last_event(robot)["event"] == "rolled_back"
    assert robot.run(f"ls -A {STATE}/releases").stdout == f"{OLD}\n"
    assert owners_files(robot) == before


def bundle_with_old_runtime(parent):
    """The real bundle, but with the real onnxruntime 1.23.2."""
    target = ("--python-platform", "aarch64-manylinux_2_28", "--python-version", PYTHON)
    wheels = install_pinned("ort-1.23.2", *target)
    bundle = derived_bundle(unpacked_bundle("arm64"), parent, NEW)
    for ours in (bundle / PACKAGES).glob("onnxruntime*"):
        shutil.rmtree(ours)
    unused = shutil.ignore_patterns("libonnxruntime.so*", "quantization", "tools", "transformers")
    for older in wheels.glob("onnxruntime*"):
        shutil.copytree(older, bundle / PACKAGES / older.name, ignore=unused)
    index = json.loads((bundle / "bundle.json").read_text())
    files = (path for path in bundle.rglob("*") if path.is_file() and path.name != "bundle.json")
    index["files"] = {str(path.relative_to(bundle)): file_digest(path) for path in files}
    (bundle / "bundle.json").write_text(json.dumps(index))
    return bundle


def test_a_release_whose_runtime_cannot_open_this_robots_policy_never_runs(
    robot, signer, shared, tmp_path
):
    model = onnx.load(shared / "policies/duck/walk.onnx")
    model.ir_version = 13  # as a newer exporter stamps it
    policy = model.SerializeToString()
    robot.put(policy, "/tmp/newer.onnx")
    robot.run("duckboard load walk /tmp/newer.onnx")
    agent = robot.unit("duckboard", "InvocationID")
    bundle = bundle_with_old_runtime(tmp_path)
    archive = signer.sign(archive_of(bundle))
    shutil.rmtree(bundle)

    report = release(robot, f"install {send(robot, archive)}")

    assert report["outcome"] == "refused"
    assert "slot walk no longer loads" in report["error"]["message"]
    assert "needs onnxruntime 1.24 or newer, but 1.23.2" in report["error"]["message"]
    assert settled_release(robot) == OLD
    assert robot.unit("duckboard", "InvocationID") == agent
    assert walk_digest(robot) == hashlib.sha256(policy).hexdigest()
    assert robot.run(f"ls -A {STATE}/releases").stdout == f"{OLD}\n"


def test_an_installer_that_is_killed_before_its_verdict_is_undone_with_no_reboot(watched):
    watched.run("systemctl kill --signal KILL update")

    watched.wait_for(lambda: last_event(watched)["event"] == "rolled_back")
    watched.wait_for(lambda: watched.hello().get("daemon_version") == OLD)
    assert settled_release(watched) == OLD


def test_the_next_boot_undoes_a_release_that_cannot_start_at_all(watched):
    watched.run(f"rm {STATE}/releases/{NEW}/lib/ld.so && sync")

    watched.cut_power()

    assert settled_release(watched) == OLD
    assert "cut off before its verdict" in last_event(watched)["reason"]
    assert watched.unit("duckboard", "NRestarts") == "0"


def test_a_policy_set_is_switched_and_rolled_back_with_no_restart(robot, signer, shared, tmp_path):
    duck, folder = shared / "policies/duck", tmp_path / "set"
    folder.mkdir()
    for name, source in {"walk": "walk_rough", "stand": "stand", "ground_pick": "stand"}.items():
        shutil.copyfile(duck / f"{source}.onnx", folder / f"{name}.onnx")
    (config := tmp_path / "robotd.toml").write_text(DUCK_CONFIG)
    packed = duckboard(
        "release", "pack", folder, "--version", "2.0", "--config", config, "--out", tmp_path
    )
    assert packed.returncode == 0, packed.stderr
    archive = signer.sign(tmp_path / "policies-2.0.tar.gz")
    agent = robot.unit("duckboard", "InvocationID")

    installed = release(robot, f"install {send(robot, archive)} --watch 3")

    assert installed["policies"] == {"current": "2.0", "previous": "0", "on_trial": False}
    assert walk_digest(robot) == file_digest(duck / "walk_rough.onnx")

    assert release(robot, "rollback --policies --watch 0")["policies"]["current"] == "0"
    assert walk_digest(robot) == file_digest(duck / "walk.onnx")
    assert settled_release(robot) == OLD
    assert robot.unit("duckboard", "InvocationID") == agent
