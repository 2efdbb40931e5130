"""Deadlines and health, on a fake clock."""

import sys

import pytest

from duckboard import thermal
from duckboard.bodies.body import BodyFault, Vitals
from duckboard.paths import Root
from tests.support.rig import Rig


def run(rig, oversleeps):
    """Run the real loop. Each sleep lasts its time plus the next of `oversleeps`."""
    first, pending = rig.loop.ring.count, list(oversleeps)

    def sleep(seconds):
        rig.now += seconds + pending.pop(0)
        rig.loop.stopping = not pending

    rig.loop.stopping = False
    rig.loop.run(sleep)
    starts = [rig.loop.ring.mark(tick).started for tick in range(first, rig.loop.ring.count)]
    return [round(1000 * (start - starts[0]), 3) for start in starts]


def test_lateness_does_not_add_up(tmp_path):
    rig = Rig(tmp_path)
    assert run(rig, [0.003] * 501)[-1] == 10_003
    assert rig.health()["control_loop"]["missed"] == 0
    assert rig.health()["control_loop"]["achieved_hz"] == pytest.approx(50)


def test_lost_periods_are_counted_and_not_made_up_in_a_burst(tmp_path):
    rig = Rig(tmp_path)
    assert run(rig, [0, 0.065, 0, 0, 0]) == [0, 20, 105, 120, 140]
    assert rig.health()["control_loop"]["missed"] == 3


def test_a_stall_is_unhealthy_even_with_a_degraded_slot(tmp_path):
    rig = Rig(tmp_path, '[policy]\nwalk = "/gone"')
    assert rig.health()["degraded"]
    rig.now += 0.51
    health = rig.health()
    assert (health["healthy"], "degraded" in health) == (False, False)
    assert "stalled" in health["reason"]


def test_a_slow_loop_is_unhealthy_until_it_recovers(tmp_path):
    rig = Rig(tmp_path)
    assert rig.health()["control_loop"]["achieved_hz"] is None
    run(rig, [0.025] * 60)
    assert rig.health()["reason"] == "the control loop runs at 25.0 Hz, expected at least 45"
    run(rig, [0] * 60)
    assert rig.health()["healthy"]


def test_failed_reads_coast_then_hold_then_blame_the_software(tmp_path):
    rig = Rig(tmp_path)
    rig.enable()
    measured = rig.tick(10, vx=0.3)[-1]["targets"]
    rig.tick(vx=0.3)

    def fail(_):
        raise BodyFault("bad checksum", expected="", found="", fix="")

    rig.body.read = fail
    frames = rig.tick(9)
    assert [frame["policy"] for frame in frames] == ["walk"] * 3 + ["held"] * 6
    assert frames[-1]["targets"] == measured
    assert rig.health()["healthy"]
    rig.tick()
    assert rig.health()["reason"] == "10 reads of the body failed in a row: bad checksum"
    del rig.body.read
    assert rig.labels(1) == ["walk"]
    assert rig.health()["healthy"]


def test_health_reports_battery_and_heat_without_judging_them(tmp_path):
    rig = Rig(tmp_path, "[safety]\nbattery_empty_shutdown = false")
    rig.enable()
    rig.body.vitals = Vitals(6.0, (30.0,) * 3 + (60.0,) + (30.0,) * 11)
    assert rig.labels(4500)[-1] == "walk"
    health = rig.health()
    assert health["battery"] == {"volts": 6.0, "percent": 0}
    assert health["motors"].pop("temps_c")[3] == 60
    assert health["motors"] == {"hottest": "left_knee", "max_c": 60, "mean_c": 32}
    assert health["healthy"]


def test_heat_and_throttling_come_from_sysfs(tmp_path):
    files = {
        "class/thermal/thermal_zone0/temp": 94500,
        "class/thermal/cooling_device0/type": "fan",
        "class/thermal/cooling_device1/type": "cpufreq-cpu0",
        "class/thermal/cooling_device1/cur_state": 6,
        "class/thermal/cooling_device1/max_state": 6,
        "devices/system/cpu/cpufreq/policy0/scaling_max_freq": 408000,
        "devices/system/cpu/cpufreq/policy0/cpuinfo_max_freq": 1800000,
    }
    root = Root(tmp_path)
    assert (thermal.cpu_temp_c(root), thermal.cpu_throttle(root)) == (None, None)
    for name, value in files.items():
        (tmp_path / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sys" / name).write_text(f"{value}\n")
    assert thermal.cpu_temp_c(root) == 94.5
    throttle = {"level": 6, "max_level": 6, "khz": 408000, "max_khz": 1800000}
    assert thermal.cpu_throttle(root) == throttle


def test_the_tick_opens_nothing_and_logs_nothing(tmp_path, caplog):
    rig = Rig(tmp_path)
    rig.call("robot.enable", on=True)
    rig.call("robot.loadPolicy", slot="stand", path=str(tmp_path / "set/roller.onnx"))
    seen = []
    watching = True
    sys.addaudithook(lambda event, _: watching and seen.append(event))
    caplog.clear()
    caplog.set_level("DEBUG")
    for _ in range(200):
        rig.now += 0.02
        rig.loop.tick(rig.now)
    watching = False
    assert rig.controller.stepped.label == "stand"
    assert (seen, caplog.records) == ([], [])
