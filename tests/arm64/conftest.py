"""Booted guests. Each kind boots once and is frozen; a test resumes a private copy in a second."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.guest import DUCK_CONFIG, Guest
from tests.support.releases import Signer
from tests.support.updates import NEW, record_update
from tools.bake.recipe import bake
from tools.bundle.build import cached_bundle
from tools.guest.disk import vendor_disk
from tools.guest.practice import practice_recipe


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
def baked_disk(shared, signer, tmp_path_factory):
    """The vendor's disk, baked with this checkout, trained policies and the fake body."""
    folder = tmp_path_factory.mktemp("baked")
    config = folder / "robotd.toml"
    config.write_text(DUCK_CONFIG)
    recipe = practice_recipe(cached_bundle("arm64"), shared / "policies/duck", config)
    bake(replace(recipe, trust=(signer.public,)), folder / "duck.img")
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
