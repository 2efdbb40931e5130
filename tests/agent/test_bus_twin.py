"""The agent on the emulated bus with the twin behind it, and on the servos of today's robot."""

import pytest

from tests.support.bus import SHORT_TIMEOUT_S, registers, rig_on_twin, written
from tools.emulated_bus.console import inject
from tools.emulated_bus.registers import RAM_START


def test_the_factorys_robot_starts_healthy_and_walks(tmp_path, shared):
    config = (shared / "configs/factory_today.toml").read_text()
    config = config.replace(
        "[policy]", f'[policy]\nwalk = "{shared}/trained/walk.onnx"\nstand = "none"'
    )
    with rig_on_twin(tmp_path, config, "set all firmware 4") as (rig, bus):
        assert rig.health()["healthy"]
        assert rig.call("duckboard.status")["warnings"] == rig.health().get("warnings", []) == []
        assert rig.health()["bus"]["firmware"] == [4]
        rig.enable()
        rig.tick(250, vx=0.3)
        twin = bus.duck.mechanics.twin
        print(f"walked {twin.trunk[0]:.2f} m with {twin.falls} falls")
        assert (rig.health()["healthy"], twin.falls) == (True, 0)
        assert twin.trunk[0] > 0.5
        assert registers(bus, "goal_pwm") == [round(885 * 6 / 7.4)] * 15
        assert all(write.address >= RAM_START for write in written(bus))


@pytest.mark.parametrize(("firmware", "on"), [(4, True), (4, False), (3, True), (52, True)])
def test_the_guards_switch_is_written_before_torque_and_only_on_firmware_4(tmp_path, firmware, on):
    config = f"[bus]\nimpact_guard = {str(on).lower()}\n"
    with rig_on_twin(tmp_path, config, f"set all firmware {firmware}") as (rig, bus):
        body = rig.body
        body.set_torque(True)
        addresses = [write.address for write in written(bus) if write.device_id == 20]
        assert [each for each in addresses if each in (64, 67)] == [67] * (firmware == 4) + [64]
        assert registers(bus, "guard_enable") == [on and firmware == 4] * 15
        assert rig.health()["healthy"]
        assert bool(body.bus_status.protection_settings) == (on and firmware != 52)


def test_the_pwm_limit_follows_the_battery_and_returns_after_a_reboot(tmp_path):
    with rig_on_twin(tmp_path, "[bus]\nbattery_voltage_based_pwm_limit = true") as (rig, bus):
        inject(bus, "battery 8.2")
        for _ in range(100):
            rig.body.read_vitals()
        rig.body.reboot([23])
        assert registers(bus, "goal_pwm") == [round(885 * 6 / 8.2)] * 15


def test_a_limit_that_another_run_left_behind_is_lifted(tmp_path):
    with rig_on_twin(tmp_path, "", "set all goal_pwm 650") as (_, bus):
        assert registers(bus, "goal_pwm") == [885] * 15


def test_a_servo_that_would_spin_degrades_the_robot_and_is_never_powered(tmp_path):
    with rig_on_twin(tmp_path, "", "set 23 operating_mode 16") as (rig, bus):
        assert rig.health()["degraded"]
        assert "operating mode is 16" in rig.call("robot.enable", on=True)["reason"]
        rig.tick(10)
        assert not any(write.data[0] for write in written(bus, "torque"))


@pytest.mark.parametrize(("joint", "horn"), [("right_hip_pitch", -2.2), ("left_ankle", -2.2)])
def test_a_horn_that_is_far_off_but_reads_in_range_stalls_the_ramp(tmp_path, joint, horn):
    with rig_on_twin(tmp_path, "", f"horn {joint} {horn}") as (rig, _):
        rig.labels(30)
        assert rig.call("robot.enable", on=True)["accepted"]
        assert set(rig.labels(110)) == {"homing", "held"}
        assert f"({joint}) stalled" in rig.health()["reason"]


def test_failed_reads_are_counted_by_device(tmp_path):
    with rig_on_twin(tmp_path, timeout_s=SHORT_TIMEOUT_S) as (rig, bus):
        inject(bus, "checksum 32 2")
        rig.tick(5)
        assert rig.health()["bus"]["read_errors"]["32"] == 2


def test_a_damaged_calibration_is_a_warning_and_the_agent_starts(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/calibration.json").write_text("{")
    with rig_on_twin(tmp_path) as (rig, _):
        health = rig.health()
    assert (health["healthy"], [each["code"] for each in health["warnings"]]) == (
        True,
        ["calibration"],
    )
