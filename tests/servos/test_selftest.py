"""The self-test and the calibration, on the twin behind the emulated bus, in lockstep."""

import json
import math
import random

import numpy as np
import pytest
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.body import Sample
from duckboard.bodies.bus.calibration import (
    Calibration,
    usable_calibration,
    write_calibration,
)
from duckboard.bodies.twin.figures import Figures
from duckboard.robot.links import JOINT_RANGES
from duckboard.servos import inspection, selftest
from duckboard.servos.bench import Stopped
from duckboard.servos.by_hand import wrong_ids
from duckboard.servos.calibrate import measure
from duckboard.servos.imu_test import tipping_findings
from duckboard.servos.links import BadLink, bad_links
from duckboard.servos.record import selftest_file
from duckboard.servos.selftest import run_selftest
from duckboard.servos.sweep import End, sweep_joint
from tests.support.bench import twin_on_bench
from tests.support.bus import registers, rig_on_twin, written
from tools.emulated_bus.registers import RAM_START


@pytest.fixture(autouse=True)
def _few_pings(monkeypatch):
    monkeypatch.setattr(inspection, "PINGS", 10)


def named(result):
    return {(each.id, each.joint) for each in result.findings}


@pytest.mark.slow
def test_a_sound_twin_passes_and_no_joint_meets_a_stop_even_under_another_id(tmp_path):
    figures = replace(Figures.draw(random.Random(2)), volts=7.9)
    swap = "swap mouth right_hip_yaw"  # only a hand can show this one
    with twin_on_bench(tmp_path, swap, figures=figures, noise_rad=0.0005) as (bench, bus):
        spans = {servo_id: [] for servo_id in robot.SERVO_IDS}

        def note_angles():
            for servo_id, servo in bus.duck.servos.items():
                if servo["torque"]:
                    assert servo["led"]
                    spans[servo_id].append(
                        bus.duck.mechanics.angle(robot.SERVO_IDS.index(servo_id))
                    )

        bench.technician.stop_when = note_angles
        result = run_selftest(bench, tmp_path, guided=False)
        assert (result.ok, result.findings, len(result.joints)) == (True, (), 15)
        assert all(write.address >= RAM_START for write in written(bus))
        assert (registers(bus, "torque"), registers(bus, "p_gain")) == ([0] * 15, [400] * 15)
        assert registers(bus, "goal_pwm") == [885] * 15
    for (low, high), angles in zip(JOINT_RANGES, spans.values(), strict=True):
        # A limp joint may begin on its stop.
        assert min(angles[0] - 0.005, low + 0.02) <= min(angles) < max(angles)
        assert max(angles) <= max(angles[0] + 0.005, high - 0.02)
    assert spans[30][-1] - min(spans[30]) > 0.2, "the head was let go at the top of its stroke"
    assert selftest_file(tmp_path).read().joints == result.joints


@pytest.mark.slow
def test_each_fault_is_named_with_its_joint_and_no_other_joint_is(tmp_path):
    faults = (
        "stuck 23",
        "weak 12 0.6",
        "swap 21 31",
        "loose 14",
        "loss 33 60",
        "sag 1.2",
        "tilt 9",
        "friction 11 0.05",
        "backlash 22 6",
        "idle all 17",
    )
    settings = ("set 10 drive_mode 1", "set 20 operating_mode 16", "set 24 current_limit 1750")
    with twin_on_bench(tmp_path, *faults, *settings) as (bench, bus):
        result = run_selftest(bench, tmp_path, guided=True)
        powered = {write.device_id for write in written(bus, "torque") if write.data[0]}
    assert named(result) - {("torque_unknown", "head_roll")} == {
        ("jammed", "left_knee"),
        ("weak", "right_hip_pitch"),
        ("swapped", "left_hip_roll"),
        ("swapped", "head_pitch"),
        ("friction", "right_hip_roll"),
        ("backlash", "left_hip_pitch"),
        ("loose", "right_ankle"),
        ("loses_replies", "head_roll"),
        ("battery_sags", None),
        ("imu_tilted", None),
        ("reversed", "right_hip_yaw"),
        ("wrong_setting", "left_hip_yaw"),
        ("wrong_setting", "left_ankle"),
    }
    assert not result.ok
    assert set(robot.SERVO_IDS) - powered == {10, 20, 21, 31, 33}


def test_a_few_lost_replies_do_not_take_the_blame_for_many_further_out():
    assert bad_links({32: 1.5, 33: 60, 34: 55}, 1) == [BadLink(33, (34,))]
    assert bad_links({32: 20, 33: 60}, 1) == [BadLink(32, (33,))]


def test_a_motor_that_turns_the_wrong_way_is_given_up_before_its_stop(tmp_path):
    with twin_on_bench(tmp_path) as (bench, bus):
        servo = bus.duck.servos[20]
        sound = servo.drive
        servo.drive = lambda: sound() and sound()._replace(goal=2 * servo.angle - sound().goal)
        sweep = sweep_joint(bench, 20)
    assert sweep.end is End.RAN_AWAY
    assert sweep.strokes[-1].angle > JOINT_RANGES[0][0] + 0.1


def test_a_servo_that_falls_silent_under_torque_is_named_and_the_test_ends(tmp_path):
    with twin_on_bench(tmp_path) as (bench, bus):
        bench.technician.stop_when = lambda: bus.duck.servos[20]["torque"] and bus.unplug(20)
        bench.wire._controller.set_timeout(0.05)
        result = run_selftest(bench, tmp_path, guided=False)
    first = result.findings[0]
    assert (first.id, first.joint, first.repair) == (
        "torque_unknown",
        "left_hip_yaw",
        "cut the power now",
    )
    assert (result.ok, selftest_file(tmp_path).read()) == (False, None)


def test_torque_is_cut_through_a_port_that_failed_and_came_back(tmp_path):
    with twin_on_bench(tmp_path) as (bench, bus):

        def replug_under_torque():
            if bus.duck.servos[20]["torque"]:
                bus.remove_port()
                bus.restore_port()

        bench.technician.stop_when = replug_under_torque
        result = run_selftest(bench, tmp_path, guided=False)
        assert not any(registers(bus, "torque"))
    assert named(result) == {("unfinished", None)}


@pytest.mark.slow
def test_a_robot_left_on_the_floor_is_told_so_and_no_joint_is_blamed(tmp_path):
    with twin_on_bench(tmp_path, "put_down") as (bench, bus):
        (found,) = run_selftest(bench, tmp_path, guided=False).findings
        assert not any(registers(bus, "torque"))
    assert (found.id, found.joint, "toppled" in found.message) == ("unfinished", None, True)


def test_with_nobody_to_hold_the_trunk_a_tilt_is_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(selftest, "safe_to_power", lambda *_: [])
    with twin_on_bench(tmp_path, "tilt 12") as (bench, _):
        result = run_selftest(bench, tmp_path, guided=False)
    assert (result.ok, named(result)) == (True, {("imu_tilted", None)})


def test_without_a_yes_a_standing_robot_is_left_standing(tmp_path):
    with twin_on_bench(tmp_path, "set all torque 1") as (bench, bus):
        bench.technician.answer = lambda: ""
        with pytest.raises(Stopped):
            run_selftest(bench, tmp_path, guided=True)
        assert written(bus) == []


def test_a_neighbour_that_swings_along_with_a_jammed_joint_is_no_swap():
    assert wrong_ids({22: {22: 0.4, 23: 0.4}, 23: {24: 0.3}, 24: {24: 0.4}}) == {}
    assert wrong_ids({20: {21: 0.4}, 21: {22: 0.4}, 22: {20: 0.4}}) == {20: 21, 21: 22, 22: 20}


@pytest.mark.parametrize(
    ("fault", "board", "id"),
    [("tilt 0", "beta", "wrong_board"), ("tilt 0 180", "zero3", "imu_mount")],
)
def test_tipping_finds_a_wrong_board_or_mount(tmp_path, fault, board, id):
    with twin_on_bench(tmp_path, fault, board=board) as (bench, _):
        assert [each.id for each in tipping_findings(bench)] == [id]


def test_the_agent_sees_and_drives_true_angles_after_a_calibration(tmp_path):
    faults = "horn 23 0.12", "tilt 8 -3"
    with twin_on_bench(tmp_path, *faults) as (bench, _):
        measured = measure(bench, ask_first=True)
    assert named(measured) == {("offset", "left_knee"), ("imu_tilted", None)}
    write_calibration(tmp_path / "state", measured.calibration)
    with rig_on_twin(tmp_path, "", *faults) as (rig, bus):
        sample, target = Sample(), np.array(robot.HOME_POSE)
        for _ in range(3):
            rig.body.read(sample)
        assert sample.positions == pytest.approx(target, abs=0.004)
        assert math.degrees(math.acos(min(1, -sample.gravity[2]))) < 0.3
        rig.body.write(target)
        rig.body.set_torque(True)
        assert bus.duck.servos[23].drive().goal == pytest.approx(target[3] + 0.12, abs=0.004)


def test_an_offset_too_large_for_a_trim_is_a_horn_to_reseat(tmp_path):
    with twin_on_bench(tmp_path, "horn 12 -0.25") as (bench, _):
        (found,) = measure(bench, ask_first=False).findings
    assert (found.id, found.severity, found.joint) == ("horn", "failed", "right_hip_pitch")
    assert "reseat its horn" in found.repair


@pytest.mark.parametrize("damage", ["cut", "nan", "huge", "no joint"])
def test_a_damaged_calibration_is_named_kept_aside_and_not_applied(tmp_path, damage):
    path = write_calibration(tmp_path, Calibration())
    stored = json.loads(path.read_text())
    stored["offsets_rad"]["mouth"] = {"nan": math.nan, "huge": 3.0}.get(damage, 0.1)
    if damage == "no joint":
        del stored["offsets_rad"]["left_knee"]
    path.write_text(text := json.dumps(stored)[: 40 if damage == "cut" else None])
    calibration, warning = usable_calibration(tmp_path)
    assert (calibration, str(path) in str(warning)) == (Calibration(), True)
    assert (tmp_path / "calibration.json.damaged-1").read_text() == text
