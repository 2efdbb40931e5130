import pytest

from duckboard.paths import Root
from duckboard.release import installer
from duckboard.release.machine import Machine, Timeouts
from tests.support.releases import stand_in_bundle, stock_root


@pytest.fixture
def root(tmp_path):
    return stock_root(tmp_path / "root")


@pytest.fixture
def bundles(tmp_path):
    return lambda version, **options: stand_in_bundle(tmp_path / "bundles", version, **options)


@pytest.fixture
def machine(root, bundles):
    """A folder with release 1.0.0 installed beside robotd."""
    machine = Machine(Root(root), timeouts=Timeouts(lock_s=0))
    installer.install(machine, bundles("1.0.0"))
    return machine
