"""The emulated bus's `wire_time`, on a fake clock."""

import contextlib

import pytest

from duckboard import robot
from duckboard.bodies.bus.port import BusPort
from tests.support.bench import FakeClock
from tests.support.bus import ENDLESS_TIMEOUT_S
from tools.emulated_bus import bus as emulation

# Protocol 2.0 frames an instruction with 10 bytes, and a status with 11. A byte is 10 bits.
PING_BITS = 10 * (10 + 11 + 3)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(emulation, "time", clock := FakeClock())
    return clock


@contextlib.contextmanager
def wired(folder, wire_time=True):
    with (
        emulation.EmulatedBus(folder / "bus", wire_time=wire_time) as bus,
        contextlib.closing(BusPort(str(bus.link), timeout_s=ENDLESS_TIMEOUT_S)) as wire,
    ):
        wire.open()
        yield bus, wire


@pytest.mark.parametrize(("register", "baud", "delay"), [(3, 1_000_000, 0), (1, 57_600, 250)])
def test_a_reply_waits_for_its_bytes_and_the_return_delay(tmp_path, clock, register, baud, delay):
    with wired(tmp_path) as (bus, wire):
        bus.set_register(23, "baud_rate", register)
        bus.set_register(23, "return_delay", delay)
        assert wire.set_baud(baud)
        assert wire.ping(23)
    assert clock.now == pytest.approx(PING_BITS / baud + delay * 2e-6)


def test_a_write_that_nobody_answers_delays_the_next_reply(tmp_path, clock):
    with wired(tmp_path) as (_, wire):
        wire.write_goals(list(robot.HOME_POSE))
        assert wire.ping(23)
    goal_bits = 10 * (10 + 4 + robot.JOINT_COUNT * 5)
    assert clock.now == pytest.approx((goal_bits + PING_BITS) / 1_000_000)


def test_without_it_nothing_waits(tmp_path, clock):
    with wired(tmp_path, wire_time=False) as (_, wire):
        assert wire.ping(23)
    assert clock.now == 0
