"""Booted guests. Each kind boots once and is frozen; a test resumes a private copy in a second."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest

from duckboard.bake.programs import DISK_PROGRAMS
from tests.support.guest import DUCK_CONFIG, Guest
from tests.support.package import built_wheel, install_package, run_installed
from tests.support.releases import Signer
from tests.support.updates import NEW, record_update
from tools.bundle.build import cached_bundle
from tools.emulation.user_mode import qemu
from tools.guest.disk import vendor_disk
from tools.guest.practice import DATA_MIB
from tools.host.programs import require


@pytest.fixture(scope="session")
def frozen_vendor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendor")
    with Guest(vendor_disk(), folder / "boot") as guest:
        frozen = guest.freeze(folder / "frozen")
    yield frozen
    shutil.rmtree(folder)


@pytest.fixture
def vendor(frozen_vendor, tmp_path):
    """The vendor's system, running its stand-in robotd, with nothing of ours."""
    with Guest(frozen_vendor, tmp_path / "vendor") as guest:
        yield guest


@pytest.fixture(scope="session")
def signer(tmp_path_factory):
    return Signer(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="session")
def laptop(tmp_path_factory):
    """Runs a command in a home folder, with the wheel and bake's programs but no checkout."""
    folder = tmp_path_factory.mktemp("laptop")
    programs = install_package(built_wheel(folder), folder)
    for program, package in DISK_PROGRAMS.items():
        require(program, package)
    yield partial(run_installed, [programs, qemu().parent, os.defpath])
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def baked_disk(laptop, shared, signer, tmp_path_factory):
    """The vendor's disk, baked by the wheel with trained policies and the fake body.

    The key, which is the user's own, and the room for updates are bake's defaults.
    """
    folder = tmp_path_factory.mktemp("baked")
    (folder / ".minisign").symlink_to(signer.secret.parent)
    (folder / "robotd.toml").write_text(DUCK_CONFIG)
    done = laptop(
        *(folder, "duckboard", "bake", vendor_disk(DATA_MIB), cached_bundle("arm64")),
        *("--board", "zero3", "--out", "duck.img", "--body", "fake"),
        *("--policies", shared / "policies/duck", "--config", "robotd.toml"),
    )
    assert done.returncode == 0, done.stderr
    yield folder / "duck.img"
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def frozen_robot(baked_disk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("robot")
    with Guest(baked_disk, folder / "boot") as guest:
        guest.wait_until_healthy()
        frozen = guest.freeze(folder / "frozen")
    yield frozen
    shutil.rmtree(folder)


@pytest.fixture
def robot(frozen_robot, tmp_path):
    """The baked disk after its first boot, with a healthy agent."""
    with Guest(frozen_robot, tmp_path / "robot") as guest:
        yield guest


@pytest.fixture(scope="session")
def good_update(frozen_robot, signer, tmp_path_factory):
    """One whole update of that robot, frozen at the start of each phase."""
    folder = tmp_path_factory.mktemp("update")
    archive = signer.sign(Path(shutil.copy(cached_bundle("arm64", NEW), folder)))
    with Guest(frozen_robot, folder / "robot") as guest:
        update = record_update(guest, archive, folder)
    yield update
    shutil.rmtree(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [("the guest", guest.explain()) for guest in Guest.running]
    return report
