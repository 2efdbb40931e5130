"""The emulated bus against ROBOTIS's own SDK, so that it does not only agree with our code."""

import select
import struct

import dynamixel_sdk as sdk
import pytest

from duckboard import robot
from tests.support.bus import registers
from tools.emulated_bus import packets
from tools.emulated_bus.responder import Spoil

DEVICES = [robot.IMU_ID, *robot.SERVO_IDS]
protocol = sdk.PacketHandler(2.0)
OK = sdk.COMM_SUCCESS


class Port(sdk.PortHandler):
    """Gives up when the bus has said all that it will, and not by the clock."""

    def __init__(self, bus):
        super().__init__(str(bus.link))
        self.bus = bus

    def isPacketTimeout(self):
        with self.bus.settled():
            return not select.select([self.ser], [], [], 0)[0]

    def clearPort(self):
        self.ser.reset_input_buffer()


@pytest.fixture
def port(bus):
    bus.set_battery(6.9)  # under the servos' limit, so that no reply carries the alert bit
    for servo_id in robot.SERVO_IDS:
        bus.set_register(servo_id, "hardware_error", 0)
    port = Port(bus)
    assert port.openPort()
    assert port.setBaudRate(1_000_000)
    yield port
    port.closePort()


def sync_read(port, fast):
    group = sdk.GroupSyncRead(port, protocol, 124, 12)
    for device_id in DEVICES:
        group.addParam(device_id)
    return group, group.fastSyncRead() if fast else group.txRxPacket()


def test_the_manuals_example_ping_is_understood_amid_noise():
    ping = bytes.fromhex("FFFFFD00 01 0300 01 194E")
    received = bytearray(b"\xff\x00" + ping[:8] + ping[:-1] + b"\0" + ping + ping[:5])
    assert list(packets.take_requests(received)) == [packets.Packet(1, 1, b"")]
    received += ping[5:]
    assert len(list(packets.take_requests(received))) == 1


def test_every_device_answers_a_ping_and_no_other_id_does(port):
    for servo_id in robot.SERVO_IDS:
        assert protocol.ping(port, servo_id) == (1200, OK, 0)
    assert protocol.ping(port, robot.IMU_ID)[1] == OK
    assert protocol.ping(port, 1)[1] == sdk.COMM_RX_TIMEOUT


@pytest.mark.parametrize("fast", [False, True])
def test_a_sync_read_gives_the_home_pose_and_an_upright_imu(port, fast):
    group, result = sync_read(port, fast)
    assert result == OK
    counts = [group.getData(servo_id, 132, 4) for servo_id in robot.SERVO_IDS]
    assert counts[:5] == [2048, 1991, 1749, 2045, 2343]
    quaternion = struct.unpack("<3e", bytes(group.data_dict[robot.IMU_ID][6:]))
    assert quaternion == pytest.approx((0, 0.7071, 0), abs=1e-3)


def test_a_sync_write_moves_only_the_servos_with_torque(port):
    assert protocol.write1ByteTxRx(port, 20, 64, 1) == (OK, 0)
    goals = sdk.GroupSyncWrite(port, protocol, 116, 4)
    for servo_id in (20, 32):
        goals.addParam(servo_id, list(struct.pack("<i", 2500)))
    assert goals.txPacket() == OK
    group, _ = sync_read(port, fast=False)
    assert (group.getData(20, 132, 4), group.getData(32, 132, 4)) == (2500, 2048)


def test_data_that_looks_like_a_header_is_stuffed_both_ways(bus, port):
    like_a_header = [0xFF, 0xFF, 0xFD, 0xFF]
    assert protocol.writeTxRx(port, 20, 20, 4, like_a_header) == (OK, 0)
    assert registers(bus, "homing_offset")[0] == -131_073
    assert protocol.readTxRx(port, 20, 20, 4) == (like_a_header, OK, 0)


def test_writes_are_refused_as_a_servo_refuses_them(bus, port):
    assert protocol.write4ByteTxRx(port, 20, 116, 4096) == (OK, sdk.ERRNUM_DATA_LIMIT)
    assert protocol.write4ByteTxRx(port, 20, 132, 0) == (OK, sdk.ERRNUM_ACCESS)
    protocol.write1ByteTxRx(port, 20, 64, 1)
    assert protocol.write1ByteTxRx(port, 20, 9, 7) == (OK, sdk.ERRNUM_ACCESS)
    assert registers(bus, "return_delay")[0] == 0


def test_an_overload_keeps_torque_off_until_a_reboot(bus, port):
    bus.overload(23)
    assert protocol.read1ByteTxRx(port, 23, 70) == (0x20, OK, sdk.ERRBIT_ALERT)
    protocol.write1ByteTxRx(port, 23, 64, 1)
    assert protocol.read1ByteTxRx(port, 23, 64)[0] == 0
    assert protocol.reboot(port, 23)[0] == OK
    protocol.write1ByteTxRx(port, 23, 64, 1)
    assert protocol.read1ByteTxRx(port, 23, 64) == (1, OK, 0)


def test_a_new_servo_answers_only_as_id_1_at_57600_baud(bus, port):
    bus.fit_new_servo(23)
    assert protocol.ping(port, 23)[1] == protocol.ping(port, 1)[1] == sdk.COMM_RX_TIMEOUT
    port.setBaudRate(57_600)
    assert protocol.ping(port, 1) == (1200, OK, 0)
    assert protocol.ping(port, 20)[1] == sdk.COMM_RX_TIMEOUT


def test_old_firmware_answers_a_plain_sync_read_but_not_a_fast_one(bus, port):
    bus.set_register(30, "firmware", 45)
    assert sync_read(port, fast=True)[1] != OK
    assert sync_read(port, fast=False)[1] == OK


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("how", [Spoil.CHECKSUM, Spoil.PARTIAL])
def test_a_spoiled_reply_is_corrupt_to_the_sdk_too(bus, port, how, fast):
    bus.spoil_reads(how, 23, times=1)
    assert sync_read(port, fast)[1] == sdk.COMM_RX_CORRUPT
    assert sync_read(port, fast)[1] == OK


@pytest.mark.parametrize("idle_steps", [0, 1, 2])
def test_a_still_imu_differs_at_each_read_however_often_the_bus_idles(bus, port, idle_steps):
    blocks = []
    for _ in range(2):
        with bus.settled():
            for _ in range(idle_steps):
                bus.duck.sense()
        blocks.append(protocol.readTxRx(port, robot.IMU_ID, 124, 12)[0])
    assert (len(blocks[0]), blocks[0] != blocks[1]) == (12, True)
