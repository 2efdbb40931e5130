"""`selftest` and `calibrate` on the command line, in real time, against the twin on a bus."""

import contextlib
import json
import signal
import subprocess

import pytest

from tests.support.bench import reaction
from tests.support.bus import config_for, registers
from tests.support.commands import DUCKBOARD
from tests.support.waiting import wait_for
from tools.emulated_bus.bus import EmulatedBus
from tools.emulated_bus.console import inject
from tools.emulated_bus.physics import TwinMechanics


@pytest.fixture
def bus(tmp_path):
    with EmulatedBus(tmp_path / "bus", mechanics=TwinMechanics(), idle_s=0.05) as bus:
        inject(bus, "lift")
        yield bus


@contextlib.contextmanager
def running(bus, *words):
    options = "--json", "--config", config_for(bus), "--state-dir", bus.link.parent
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*DUCKBOARD, *words, *options], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def obey(bus, process, until=None):
    for line in process.stderr:
        if until and line.startswith(until):
            return
        if planned := reaction(line.strip()):
            for fault in planned[0]:
                inject(bus, fault)
            print(planned[1], file=process.stdin, flush=True)
    assert until is None, f"it ended before {until!r}"


def test_a_technician_calibrates_on_standard_input(bus):
    inject(bus, "horn 23 0.12")
    inject(bus, "tilt 8")
    with running(bus, "calibrate") as process:
        obey(bus, process)
        assert (json.load(process.stdout)["ok"], process.wait()) == (True, 0)
    stored = json.loads((bus.link.parent / "calibration.json").read_text())
    assert stored["offsets_rad"]["left_knee"] == pytest.approx(0.12, abs=0.02)
    assert stored["imu_tilt_deg"] == pytest.approx({"roll": 0, "pitch": 8}, abs=1)


@pytest.mark.parametrize(
    ("step", "number"),
    [
        ("Counting", signal.SIGHUP),
        ("Move left_hip_roll", signal.SIGINT),
        ("Moving", signal.SIGTERM),
        ("Moving", signal.SIGSEGV),
    ],
)
def test_a_signal_at_any_step_leaves_torque_off(bus, step, number):
    inject(bus, "set all torque 1")
    with running(bus, "selftest", *["--yes"] * (step == "Moving")) as process:
        obey(bus, process, until=step)
        if step == "Moving":
            wait_for(lambda: any(registers(bus, "torque")))
        process.send_signal(number)
        assert [each["id"] for each in json.load(process.stdout)["findings"]][-1] == "unfinished"
        assert process.wait() == 1
    assert not any(registers(bus, "torque") + registers(bus, "led"))
