import pytest

from tools.emulated_bus.bus import EmulatedBus


@pytest.fixture
def bus(tmp_path):
    with EmulatedBus(tmp_path / "bus") as bus:
        yield bus
