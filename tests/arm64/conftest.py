"""Booted guests. Each kind boots once and is frozen; a test resumes a private copy in a second."""

import shutil

import pytest

from tests.support.guest import Guest
from tools.guest.disk import vendor_disk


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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [("the guest", guest.explain()) for guest in Guest.running]
    return report
