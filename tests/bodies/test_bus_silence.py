"""The bus body when replies are absent or wrong."""

import threading

import pytest

from duckboard import robot
from duckboard.bodies.body import BodyFault, Sample
from tests.support.bus import SHORT_TIMEOUT_S, body_on, eventually, registers
from tests.support.waiting import wait_for
from tools.emulated_bus.responder import Spoil


@pytest.fixture(params=[True, False], ids=["fast", "plain"])
def body(bus, request):
    with body_on(bus, fast=request.param, timeout_s=SHORT_TIMEOUT_S) as body:
        eventually(body.connect)
        eventually(lambda: body.read(Sample()))
        yield body


def fault_of(action):
    with pytest.raises(BodyFault) as raised:
        action()
    return raised.value


def test_each_silent_device_is_named_by_id_and_joint(bus, body):
    bus.unplug(23)
    bus.unplug(robot.IMU_ID)
    fault = wait_for(lambda: (fault := fault_of(body.connect)).missing == (23, 200) and fault)
    assert str(fault) == "no answer from servo 23 (left_knee), the IMU (id 200)"


@pytest.mark.parametrize(
    ("how", "named"),
    [
        (Spoil.CHECKSUM, "a bad checksum in the reply from servo 32 (head_yaw)"),
        (Spoil.PARTIAL, "no complete reply from servo 32 (head_yaw)"),
        (Spoil.LATE, "a late or garbled reply"),
    ],
)
def test_a_spoiled_read_is_named_and_leaves_the_sample_as_it_was(bus, body, how, named):
    sample = Sample()
    bus.spoil_reads(how, 32)
    wait_for(lambda: named in str(fault_of(lambda: body.read(sample))))
    assert sample.values.tolist() == Sample().values.tolist()
    bus.mend_reads()
    eventually(lambda: body.read(sample))
    assert sample.positions == pytest.approx(robot.HOME_POSE, abs=0.002)


def test_a_late_reply_is_never_taken_for_the_next_reading(bus, body):
    sample = Sample()
    bus.spoil_reads(Spoil.LATE, robot.IMU_ID, times=1)
    wait_for(lambda: fault_of(lambda: body.read(sample)) and not bus.responder.spoiled.times)
    bus.body.sample.positions[0] = 1
    eventually(lambda: body.read(sample))
    assert sample.positions[0] == pytest.approx(1, abs=0.002)


def test_torque_off_reaches_every_servo_though_the_first_is_silent(bus, body):
    eventually(lambda: body.set_torque(True))
    bus.unplug(20)
    fault_of(lambda: body.read(Sample()))
    assert "servo 20" in str(fault_of(lambda: body.set_torque(False)))
    assert registers(bus, "torque")[1:] == [0] * 14


def test_an_imu_too_old_for_fast_reads_is_named_as_the_cause(bus):
    bus.duck.imu["firmware"] = 1
    with body_on(bus, timeout_s=SHORT_TIMEOUT_S) as body:
        fault = fault_of(body.connect)
    assert (fault.code, "the IMU board" in str(fault)) == ("body.old_firmware", True)
    assert "fast_sync_read = false" in str(fault)


def test_waiting_for_a_silent_device_stalls_no_other_thread(bus):
    bus.unplug(robot.IMU_ID)
    with body_on(bus, timeout_s=120) as body:
        prober = threading.Thread(target=fault_of, args=(body.connect,), daemon=True)
        prober.start()
        wait_for(lambda: bus.responder.requests)
        assert prober.is_alive()
        bus.remove_port()
        prober.join()
