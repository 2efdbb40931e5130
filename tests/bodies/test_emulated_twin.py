"""The twin behind the emulated bus is the same robot as the twin alone."""

import random

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import Sample
from duckboard.bodies.twin.figures import JAMMED_NM, Figures, JointFigures
from duckboard.bodies.twin.physics import Twin
from tests.support.bench import FakeClock
from tests.support.bus import body_on, bus_with_twin, registers, rig_on_twin
from tools.emulated_bus.console import inject

HOME = np.array(robot.HOME_POSE)
KNEE = robot.JOINT_NAMES.index("left_knee")


@pytest.fixture
def powered(tmp_path):
    """`tick` reads, takes `thinking_s`, writes, and waits out the period."""
    clock, sample = FakeClock(), Sample()
    with bus_with_twin(tmp_path / "bus", clock.monotonic) as bus, body_on(bus) as body:
        body.connect()
        body.set_gain(200)
        body.write(HOME)
        body.set_torque(True)

        def tick(targets, thinking_s=0.0):
            start = clock.now
            body.read(sample)
            clock.now += thinking_s
            body.write(targets)
            with bus.settled():
                clock.now = start + 0.02
            return sample.values.copy()

        yield bus, tick


def twin_alone(start, targets, ticks):
    twin, sample, rows = Twin(), Sample(), []
    twin.set_torque(True)
    start(twin)
    for _ in range(ticks):
        twin.read(sample)
        rows.append(sample.values.copy())
        twin.set_targets(targets)
        twin.tick()
    return np.array(rows)


@pytest.mark.parametrize("thinking_s", [0, 0.01])
def test_the_hosts_time_between_read_and_write_is_part_of_the_delay(powered, thinking_s):
    bus, tick = powered
    with bus.settled() as duck:
        duck.mechanics.twin.lift()
    targets = HOME + 0.5 * (np.arange(15) == KNEE)
    rows = np.array([tick(targets, thinking_s) for _ in range(8)])
    assert rows[:, KNEE] == pytest.approx(twin_alone(Twin.lift, targets, 8)[:, KNEE], abs=0.004)


def test_the_imu_is_as_old_behind_the_bus_bodys_median_as_in_the_twin_alone(powered):
    bus, tick = powered
    with bus.settled() as duck:
        duck.mechanics.twin.let_go()
    targets = HOME + 0.3 * np.isin(np.arange(15), (2, 4)) - 0.3 * np.isin(np.arange(15), (12, 14))
    behind = np.array([tick(targets) for _ in range(22)])[:, -7]  # gravity's x, as it topples
    alone = twin_alone(Twin.let_go, targets, 23)[:, -7]
    errors = [np.abs(behind[12:] - alone[12 + late : 22 + late]).mean() for late in (-1, 0, 1)]
    assert np.argmin(errors) == 1, errors


@pytest.mark.parametrize("joint", ["left_knee", "mouth"])
def test_present_current_is_the_supplys_and_grows_with_the_square_of_the_duty(powered, joint):
    bus, tick = powered
    index = robot.JOINT_NAMES.index(joint)
    for line in ("lift", f"stuck {joint}", f"backlash {joint} 0", "idle all 17"):
        inject(bus, line)
    for lead in (0.3, 0.6):
        for _ in range(10):
            tick(HOME + lead * (np.arange(15) == index))
        duty = lead * 200 * 0.0028774
        assert registers(bus, "pwm")[index] == pytest.approx(885 * duty, rel=0.03)
        supply_ma = 1000 * duty**2 * 7.4 / 2.811
        assert registers(bus, "current")[index] == pytest.approx(17 + supply_ma, rel=0.05)


def test_mechanical_faults_set_the_figures_and_a_new_servo_has_none(powered):
    bus, _ = powered
    faults = "weak 23 0.5", "friction 23 0.05", "backlash 23 6", "horn 23 0.12", "stuck 12"
    for line in (*faults, "weak 10 0.2", "new 10", "tilt 8 -3", "battery 7"):
        inject(bus, line)
    joints = {
        "left_knee": JointFigures(strength=0.5, friction_nm=0.05, backlash_deg=6, offset_rad=0.12),
        "right_hip_pitch": JointFigures(friction_nm=JAMMED_NM),
        "right_hip_yaw": JointFigures(),
    }
    wanted = Figures(imu_pitch_deg=8, imu_roll_deg=-3, volts=7, joints=joints)
    assert bus.duck.mechanics.twin.figures == wanted


def test_the_hand_holds_a_twin_with_offsets_until_its_policy_drives(tmp_path):
    with rig_on_twin(tmp_path, figures=Figures.draw(random.Random(3))) as (rig, bus):
        rig.tick(30)
        assert rig.call("robot.init")["accepted"]
        rig.tick(120)
        assert bus.duck.mechanics.twin.held


@pytest.mark.slow
def test_a_joint_that_jams_during_a_walk_stays_where_it_is_and_the_bus_lives(tmp_path, shared):
    config = f'[policy]\nwalk = "{shared}/trained/walk.onnx"\nstand = "none"'
    with rig_on_twin(tmp_path, config) as (rig, bus):
        rig.enable()
        rig.tick(100, vx=0.3)
        twin = bus.duck.mechanics.twin
        assert (twin.trunk[0] > 0.15, twin.falls) == (True, 0)
        inject(bus, "stuck 13")
        knee = [frame["joints"][13] for frame in rig.tick(100, vx=0.3)]
        assert np.ptp(knee[2:]) < 0.1
        assert rig.health()["bus"]["lost_reads"] == 0
