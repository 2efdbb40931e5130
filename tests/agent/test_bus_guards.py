"""The guards and the rest, with a trained gait that walks the twin through the emulated bus."""

import contextlib

import pytest

from duckboard import robot
from tests.support.bus import SHORT_TIMEOUT_S, registers, rig_on_twin
from tests.support.policy_sets import only_walk
from tests.support.trouble import magnified
from tools.emulated_bus.console import inject
from tools.emulated_bus.packets import Instruction

ALL, NONE = [1] * robot.JOINT_COUNT, [0] * robot.JOINT_COUNT
NO_TRIAL = "[duckboard]\ntrial = false\n"


@pytest.fixture
def walking(tmp_path, shared):
    with contextlib.ExitStack() as stack:

        def start(config=None, **options):
            config = config or only_walk(shared / "trained/walk.onnx")
            rig, bus = stack.enter_context(rig_on_twin(tmp_path, config + NO_TRIAL, **options))
            rig.enable()
            assert set(rig.labels(40, vx=0.3)) == {"walk"}
            return rig, bus

        yield start


def codes(rig, key="reasons"):
    return [each["code"] for each in rig.health().get(key, ())]


def enabled(rig):
    return rig.call("duckboard.status")["enabled"]


def rebooted(bus):
    with bus.settled():
        requests = list(bus.responder.requests)
    return [each.device_id for each in requests if each.instruction == Instruction.REBOOT]


def test_a_gait_that_is_57_times_too_strong_is_soft_within_200_ms(tmp_path, shared):
    wild = magnified(shared / "trained/walk.onnx", tmp_path / "wild.onnx", 57)
    with rig_on_twin(tmp_path, only_walk(wild) + NO_TRIAL) as (rig, bus):
        rig.enable()
        last = rig.tick(9)[-1]
        assert (last["policy"], set(registers(bus, "p_gain"))) == ("held", {50})
        assert (codes(rig), enabled(rig)) == (["stopped.runaway"], False)
        assert "wild.onnx" in rig.health()["reason"]
        assert rig.call("duckboard.status")["torque"] is True


def test_an_overload_stops_the_gait_and_a_reboot_of_that_servo_mends_it(walking):
    rig, bus = walking()
    inject(bus, "overload 23")
    for _ in range(52):
        (frame,) = rig.tick(vx=0.3)
        if not enabled(rig):
            break
    assert (frame["policy"], frame["targets"]) == ("held", frame["joints"])
    assert "servo 23 (left_knee) reports: overload" in rig.health()["reason"]
    assert not rig.call("robot.enable", on=True)["accepted"]

    rig.call("robot.rebootMotors", ids=[23])
    rig.labels(160)
    assert (rebooted(bus), registers(bus, "torque"), codes(rig)) == ([23], NONE, [])
    inject(bus, "put_down")
    rig.enable()
    assert (registers(bus, "torque"), set(registers(bus, "p_gain"))) == (ALL, {200})


@pytest.mark.slow
def test_it_walks_on_with_one_read_in_five_lost_and_is_degraded(walking):
    rig, bus = walking()
    for _ in range(20):
        inject(bus, "checksum 200 1")
        assert set(rig.labels(5, vx=0.3)) == {"walk"}
    assert (codes(rig), bus.duck.mechanics.twin.falls) == (["body.lost_reads"], 0)
    assert rig.health()["reason"].startswith("20 % of reads are lost")


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cure"), [("checksum 32", "mend"), ("freeze", "thaw")])
def test_after_an_outage_of_just_over_a_second_it_does_not_walk_again(walking, fault, cure):
    rig, bus = walking()
    inject(bus, fault)
    rig.labels(57, vx=0.3)
    inject(bus, cure)
    assert set(rig.labels(40, vx=0.3)) == {"held"}
    assert (enabled(rig), codes(rig, "warnings")[0]) == (False, "stopped.outage")


@pytest.mark.slow
def test_a_servo_that_is_silent_for_a_moment_does_not_end_the_walk(walking):
    rig, bus = walking(timeout_s=SHORT_TIMEOUT_S)
    inject(bus, "loss 23 100")
    rig.labels(10, vx=0.3)
    assert rig.health()["bus"]["startup_failures"] == 1
    inject(bus, "loss 23 0")
    assert rig.labels(7, vx=0.3)[-1] == "walk"
    rig.labels(60, vx=0.3)
    assert (enabled(rig), codes(rig, "warnings")) == (True, [])


def test_a_servo_that_comes_back_limp_after_a_moment_ends_the_walk_at_once(walking):
    rig, bus = walking(timeout_s=SHORT_TIMEOUT_S)
    inject(bus, "unplug 23")
    rig.labels(6, vx=0.3)
    inject(bus, "plug 23")
    assert rig.labels(10, vx=0.3).count("walk") <= 1
    assert (enabled(rig), codes(rig, "warnings")[0]) == (False, "stopped.servo_limp")


@pytest.mark.slow
def test_a_hot_servo_has_the_robot_lowered_before_it_cuts_out(walking):
    rig, bus = walking()
    inject(bus, "heat 13 69")
    rig.labels(230, vx=0.3)
    assert (registers(bus, "torque"), codes(rig)) == (NONE, [])
    assert codes(rig, "warnings") == ["stopped.servo_hot", "servo.hot"]


@pytest.mark.slow
def test_a_rest_ends_limp_and_reboots_a_servo_that_latched_on_the_way(walking, shared):
    sits = f'sitstand = "{shared}/trained/stand.onnx"'  # which stays up, if it does not sit
    rig, bus = walking(only_walk(shared / "trained/walk.onnx").replace('sitstand = "none"', sits))
    rig.call("robot.rest")
    inject(bus, "overload 34")  # the mouth, which stops nothing
    labels = rig.labels(390, vx=0.3)
    assert (labels.count("sit"), labels.count("rest")) == (150, 100)
    assert (rebooted(bus), registers(bus, "torque"), codes(rig)) == ([34], NONE, [])
