"""No sound robot gets a finding at the bench, and each fault is named on any joint."""

import json
import random

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.bus import survey
from duckboard.bodies.twin.figures import Figures
from duckboard.cli.main import main
from duckboard.doctor import doctor
from duckboard.servos import inspection
from duckboard.servos.judge import LOW_BATTERY_VOLTS
from duckboard.servos.selftest import run_selftest
from tests.support.bench import twin_on_bench
from tests.support.bus import ENDLESS_TIMEOUT_S, config_for

METAL = "left_hip_pitch", "right_hip_pitch", "left_knee", "right_knee", "neck_pitch"
WEAR = {"weak": "0.6", "friction": "0.05", "backlash": "6"}


@pytest.fixture(autouse=True)
def _only_the_servos(monkeypatch):
    monkeypatch.setattr(inspection, "PINGS", 5)
    monkeypatch.setattr(survey, "SLOW_TIMEOUT_S", ENDLESS_TIMEOUT_S)
    monkeypatch.setattr("tests.support.bench.SHORT_TIMEOUT_S", ENDLESS_TIMEOUT_S)
    monkeypatch.setattr(doctor, "CHECKS", {"servos": doctor.CHECKS["servos"]})


def varied_twin(folder, seed, *faults):
    chance = random.Random(seed)
    figures = Figures.draw(chance)
    # Training also draws supplies that are a flat battery, which is rightly a finding.
    figures = replace(figures, volts=chance.uniform(LOW_BATTERY_VOLTS, robot.BATTERY_FULL_VOLTS))
    metal = [f"metal {joint}" for joint in METAL] if seed % 3 == 0 else []
    idle = [f"idle {joint} {chance.uniform(0, 40):.0f}" for joint in robot.JOINT_NAMES]
    return twin_on_bench(folder, *metal, *idle, *faults, figures=figures, noise_rad=0.0005)


@pytest.mark.parametrize("seed", range(20))
def test_a_sound_twin_passes_the_selftest_and_a_strict_doctor(tmp_path, seed):
    with varied_twin(tmp_path, seed) as (bench, bus):
        result = run_selftest(bench, tmp_path, guided=seed % 2 == 1)
        assert (result.findings, len(result.joints)) == ((), 15)
        bench.wire.close()
        places = "--config", config_for(bus), "--state-dir", tmp_path, "--socket", tmp_path / "s"
        words = ["doctor", "--bus", "--strict", "--json", *map(str, places)]
        done = CliRunner().invoke(main, words, catch_exceptions=False)
    assert (done.exit_code, json.loads(done.stdout)["findings"]) == (0, [])


@pytest.mark.parametrize("seed", range(5))
def test_each_kind_of_wear_is_named_as_such_on_each_joint(tmp_path, seed):
    """Five twins, each with three joints of each kind, cover all the pairs."""
    joints = robot.JOINT_NAMES
    worn = {
        (kind, joints[(seed + shift + 5 * limb + 2 * (limb == 2)) % 5 + 5 * limb])
        for shift, kind in enumerate(WEAR)
        for limb in range(3)
    }
    worn -= {("weak", "neck_pitch"), ("friction", "neck_pitch")}  # the head's weight blurs these
    faults = [f"{kind} {joint} {WEAR[kind]}" for kind, joint in worn]
    with varied_twin(tmp_path, seed, *faults) as (bench, _):
        result = run_selftest(bench, tmp_path, guided=False)
    assert {(each.id, each.joint) for each in result.findings} == worn
