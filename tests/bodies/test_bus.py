"""The bus body on a bus where everything answers."""

import math
import sys

import numpy as np
import pytest

from duckboard import robot
from duckboard.agent.loop.servo_bus import bus_body
from duckboard.bodies.body import BodyFault, Sample
from duckboard.bodies.bus.body import BusBody
from duckboard.bodies.bus.port import PortBusy, PortFault
from duckboard.bodies.choose import make_body
from duckboard.config.settings import BusSettings, Settings
from duckboard.errors import InstallationFault
from tests.support.bus import body_on, held_open, registers, written
from tools.emulated_bus.bus import EmulatedBus

COUNT_RAD = math.tau / 4096


@pytest.fixture
def body(bus):
    with body_on(bus) as body:
        assert body.connect() == ()
        yield body


def read(body, times=1):
    sample = Sample()
    for _ in range(times):
        body.read(sample)
    return sample


@pytest.mark.parametrize("board", robot.BOARDS)
@pytest.mark.parametrize("fast", [False, True])
def test_a_read_gives_what_the_robot_does(tmp_path, board, fast):
    with (
        EmulatedBus(tmp_path / "bus", board=board) as bus,
        body_on(bus, fast=fast, board=board) as body,
    ):
        true = bus.body.sample
        true.positions[:] = np.linspace(-3, 3, 15)
        true.velocities[:] = np.linspace(5, -5, 15)
        true.currents_ma[:] = np.arange(-700, 800, 100)
        true.gyro[:] = 0.5, -1, 2
        true.quat[:] = math.cos(0.25), math.sin(0.25), 0, 0
        body.connect()
        assert not read(body, 24).imu_ready
        sample = read(body)
    assert sample.imu_ready
    assert sample.positions == pytest.approx(true.positions, abs=COUNT_RAD)
    assert sample.velocities == pytest.approx(true.velocities, abs=0.012)
    assert sample.currents_ma.tolist() == np.abs(true.currents_ma).tolist()
    assert sample.gyro == pytest.approx(true.gyro, abs=1e-3)
    assert sample.gravity == pytest.approx([0, -math.sin(0.5), -math.cos(0.5)], abs=3e-3)


@pytest.mark.parametrize(("fast", "instruction"), [(True, 0x8A), (False, 0x82)])
def test_a_tick_is_one_sync_read_and_one_sync_write(bus, fast, instruction):
    with body_on(bus, fast=fast) as body:
        body.connect()
        bus.responder.requests.clear()
        body.write(read(body).positions)
    with bus.settled():
        asked, told = bus.responder.requests
    assert (asked.instruction, told.instruction) == (instruction, 0x83)
    assert asked.params == bytes(
        [124, 0, 12, 0, 200, *range(20, 25), *range(30, 35), *range(10, 15)]
    )
    assert told.params[:4] == bytes([116, 0, 4, 0])


def test_connecting_polling_and_closing_write_nothing(bus, body):
    read(body)
    body.read_vitals()
    body.connect()
    body.close()
    assert written(bus) == []


def test_every_measured_angle_is_written_back_as_the_same_count(bus, body):
    for first in range(0, 4096, 15):
        counts = np.minimum(np.arange(first, first + 15), 4095)
        bus.body.sample.positions[:] = counts * COUNT_RAD - math.pi
        body.write(read(body).positions)
        assert registers(bus, "goal") == counts.tolist()


def test_goals_are_truncated_and_kept_within_a_servos_travel(bus, body):
    body.write(np.array([math.pi, -math.pi, 1e300, -1e300, 0.9 * COUNT_RAD, *[0.5] * 10]))
    assert registers(bus, "goal")[:6] == [4095, 0, 4095, 0, 2048, 2373]


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_target_that_is_not_finite_never_reaches_the_wire(bus, body, bad):
    with pytest.raises(BodyFault, match="not finite"):
        body.write(np.array([*[0.0] * 14, bad]))
    assert written(bus) == []


def test_the_gain_is_p_alone(bus, body):
    bus.set_register(30, "d_gain", 500)
    body.set_gain(160)
    gains = [set(registers(bus, name)) for name in ("p_gain", "i_gain", "d_gain")]
    assert gains == [{160}, {0}, {0}]


def test_vitals_average_the_voltages_that_are_not_zero(bus, body):
    bus.set_battery(8.0)
    bus.set_register(20, "voltage", 0)
    bus.set_register(21, "voltage", 66)
    bus.set_register(14, "temperature", 61)
    vitals = body.read_vitals()
    assert vitals.volts == pytest.approx(7.9)
    assert vitals.temps_c == (32,) * 14 + (61,)
    bus.set_battery(0)
    assert body.read_vitals().volts is None


def test_a_charged_battery_is_an_error_only_in_a_servo_that_it_shuts_down(bus, body):
    bus.set_register(12, "shutdown", 53)
    body.connect()
    assert set(registers(bus, "hardware_error")) == {1}
    assert body.read_vitals().hardware_errors == {12: ("input voltage",)}


def test_an_overloaded_servo_is_named_and_keeps_torque_from_no_other(bus, body):
    bus.overload(21)
    with pytest.raises(BodyFault, match=r"servo 21 \(left_hip_roll\) with overload") as raised:
        body.set_torque(True)
    assert "servo reboot" in raised.value.fix
    assert registers(bus, "torque") == [1, 0, *[1] * 13]
    assert body.read_vitals().hardware_errors == {21: ("overload",)}


def test_a_servo_that_restarted_is_reported_and_gets_its_gain_back_with_its_torque(bus, body):
    body.set_gain(200)
    body.set_torque(True)
    bus.unplug(13)
    bus.plug(13)
    assert body.read_vitals().hardware_errors == {13: ("lost torque",)}
    body.set_torque(True)
    assert body.read_vitals().hardware_errors == {}
    assert set(registers(bus, "p_gain")) == {200}


def test_each_wrong_setting_is_reported_and_only_what_moves_a_joint_wrongly_blocks(bus, body):
    for name, value in {"return_delay": 250, "pwm_slope": 140, "shutdown": 53}.items():
        bus.set_register(31, name, value)
    bus.set_register(23, "homing_offset", 0)
    wrong = body.connect()
    assert [(w.servo_id, w.register, w.found, w.expected, w.blocks_enable) for w in wrong] == [
        (23, "homing offset", 0, -512, True),
        (31, "return delay", 250, 0, False),
        (31, "PWM slope", 140, 255, True),
        (31, "shutdown", 53, 52, False),
    ]
    assert "45.0 degrees" in str(wrong[0])


def test_old_firmware_names_the_key_that_makes_it_work(bus):
    bus.set_register(30, "firmware", 45)
    named = r"servo 30 \(neck_pitch\) has firmware 45.*fast_sync_read = false"
    with body_on(bus) as body, pytest.raises(BodyFault, match=named):
        body.connect()
    with body_on(bus, fast=False) as body:
        body.connect()
        assert read(body).positions == pytest.approx(robot.HOME_POSE, abs=COUNT_RAD)


def test_the_port_is_exclusive_until_it_is_closed(bus, body):
    with body_on(bus) as second:
        with pytest.raises(PortBusy):
            second.connect()
        body.close()
        assert second.connect() == ()


def test_a_program_that_holds_the_port_without_a_lock_is_named(bus):
    with (
        held_open(bus.link) as holder,
        body_on(bus) as body,
        pytest.raises(PortBusy, match=rf"\(pid {holder.pid}\)"),
    ):
        body.connect()
    assert not bus.responder.requests


def test_a_port_that_vanishes_is_reopened_only_by_connect(bus, body):
    assert read(body, 25).imu_ready
    bus.remove_port()
    with pytest.raises(PortFault, match="lost the servo port"):
        read(body)
    with pytest.raises(PortFault, match="No such file"):
        body.connect()
    bus.restore_port()
    with pytest.raises(PortFault):
        read(body)
    body.connect()
    assert not read(body).imu_ready


def test_a_port_replaced_between_two_calls_is_reopened_at_once(bus, body):
    bus.remove_port()
    bus.restore_port()
    assert body.connect() == ()


def test_a_panic_in_rustypot_is_a_fault_and_frees_the_port(body):
    with pytest.raises(PortFault, match="panicked"):
        body._wire._call(None, "sync_write_raw_data", [], 0, [])
    assert body.connect() == ()


@pytest.mark.parametrize("name", ["absent", "file", ".", "nul\0"])
def test_what_is_no_serial_port_is_a_fault(tmp_path, name):
    (tmp_path / "file").write_text("kept")
    body = bus_body(Settings(bus=BusSettings(port=f"{tmp_path}/{name}")), tmp_path)
    with pytest.raises(PortFault, match="cannot open the servo port"):
        body.connect()
    assert (tmp_path / "file").read_text() == "kept"


def test_only_the_bus_needs_rustypot(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "rustypot", None)
    assert make_body("fake").kind == "fake"
    with pytest.raises(InstallationFault, match="extra `bus`"):
        bus_body(Settings(bus=BusSettings(port=str(tmp_path / "bus"))), tmp_path)


def test_a_reboot_clears_the_errors_of_those_servos_and_restores_their_gain(bus):
    with body_on(bus) as body:
        body.connect()
        body.set_gain(200)
        bus.overload(23)
        bus.overload(13)
        body.reboot([23])
        assert body.read_vitals().hardware_errors == {13: ("overload",)}
    assert registers(bus, "p_gain") == [200] * 15


def test_a_body_knows_whether_its_port_is_a_pseudo_terminal(bus):
    with body_on(bus) as body:
        body.connect()
        bus.remove_port()
        assert body.pseudo_terminal
        bus.restore_port()
    assert not BusBody("/dev/null", fast_sync_read=True, board="beta").pseudo_terminal
