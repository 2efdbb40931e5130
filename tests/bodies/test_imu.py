import math
import struct

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from duckboard.bodies.bus.imu import Imu

HALF = math.sqrt(0.5)
MOUNTS = {"zero3": np.array([HALF, 0, HALF, 0]), "beta": np.array([1.0, 0, 0, 0])}
TILTED = (0.25, 0.5, -0.125)


def block(gyro=(0, 0, 0), quat=TILTED):
    return struct.pack("<3h3e", *gyro, *quat)


def settle(imu, data):
    return [imu.decode(data) for _ in range(3)][-1]


def rotate(vector, quat):
    rotated = np.zeros(3)
    mujoco.mju_rotVecQuat(rotated, np.array(vector, float), quat)
    return rotated


def test_on_zero3_the_trunks_axes_are_the_sensors_z_y_and_minus_x():
    decoded = settle(Imu("zero3"), block((1000, -2000, 4000), (0, HALF, 0)))
    assert np.degrees(decoded[:3]) == pytest.approx([70, -35, -17.5])
    assert decoded[3:] == pytest.approx([0, 0, -1, 1, 0, 0, 0], abs=1e-3)


@pytest.mark.parametrize("board", MOUNTS)
@given(
    gyro=st.tuples(*[st.integers(-32768, 32767)] * 3),
    quat=st.tuples(*[st.floats(-0.5625, 0.5625, width=16)] * 3).filter(any),
)
def test_any_orientation_agrees_with_mujocos_quaternions(board, gyro, quat):
    conjugate = np.array([1, -1, -1, -1])
    sensor, trunk = np.array([math.sqrt(1 - np.dot(quat, quat)), *quat]), np.zeros(4)
    mujoco.mju_mulQuat(trunk, sensor, MOUNTS[board] * conjugate)
    rates = rotate(np.radians(gyro) * 0.0175, MOUNTS[board])
    expected = [*rates, *rotate((0, 0, -1), trunk * conjugate), *trunk]
    assert settle(Imu(board), block(gyro, quat)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("quat", [(0, 0, 0), (math.nan, 0, 0), (0, math.inf, 0), (0.8, 0.62, 0)])
def test_an_invalid_quaternion_keeps_the_last_one(quat):
    imu = Imu("zero3")
    before = settle(imu, block())
    assert settle(imu, block(quat=quat)) == before


def test_a_quaternion_rounded_past_unit_length_is_taken_and_normalised():
    decoded = settle(Imu("beta"), block(quat=(1.005, 0, 0)))
    assert decoded[3:] == pytest.approx([0, 0, 1, 0, 1, 0, 0])


def test_a_single_spike_reaches_neither_gyro_nor_gravity():
    imu = Imu("zero3")
    calm = settle(imu, block((5, 5, 5)))[:6]
    assert imu.decode(block((30000, -30000, 9), (-0.7, 0, 0.7)))[:6] == calm
    assert imu.decode(block((5, 5, 5)))[:6] == calm


def test_it_is_ready_after_25_valid_quaternions_and_not_after_25_invalid_ones():
    imu, readiness = Imu("zero3"), []
    for count, quat in enumerate([(0, 0, 0)] * 10 + [TILTED] * 25 + [(0, 0, 0)] * 25):
        imu.decode(block((count, 0, 0), quat))
        readiness.append(imu.ready)
    assert readiness == [False] * 34 + [True] * 25 + [False]


def test_25_repeated_blocks_are_frozen_until_one_differs():
    imu = Imu("zero3")
    for repeats in range(26):
        imu.decode(block())
        assert (imu.consecutive_stale_blocks, imu.frozen) == (repeats, repeats == 25)
    imu.decode(block((1, 0, 0)))
    assert (imu.stale_blocks, imu.consecutive_stale_blocks, imu.frozen) == (25, 0, False)


@given(st.lists(st.binary(min_size=12, max_size=12), max_size=5))
def test_no_bytes_decode_to_anything_but_finite_numbers(blocks):
    imu = Imu("zero3")
    assert all(np.isfinite(imu.decode(data)).all() for data in blocks)
