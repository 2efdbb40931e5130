"""`python -m tools bus`, and the faults that can be typed into it."""

import subprocess
import sys

import pytest

from duckboard.bodies.bus.body import BusBody
from duckboard.config.layers import read_config
from tests.support.bus import ENDLESS_TIMEOUT_S, registers
from tests.support.commands import CHECKOUT
from tools.emulated_bus.console import inject


def test_it_serves_a_port_takes_typed_faults_and_tidies_up(tmp_path):
    (tmp_path / "bus.toml").write_text("[policy]\ngain = 150\n")
    command = [sys.executable, "-m", "tools", "bus", tmp_path, "--fault", "set 23 shutdown 53"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=CHECKOUT, text=True, **pipes) as process:
        try:
            print("battery 6.5", file=process.stdin, flush=True)
            assert "ok\n" in process.stdout
            settings = read_config(tmp_path / "bus.toml").settings
            body = BusBody(
                settings.bus.port, fast_sync_read=True, board="zero3", timeout_s=ENDLESS_TIMEOUT_S
            )
            assert [wrong.servo_id for wrong in body.connect()] == [23]
            assert body.read_vitals().volts == pytest.approx(6.5)
        finally:
            process.terminate()
        assert (process.wait(), process.stderr.read()) == (0, "")
    assert (settings.policy.gain, settings.safety.battery_empty_shutdown) == (150, False)
    assert not (tmp_path / "bus").is_symlink()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("explode", "no such fault"),
        ("unplug 99", "no servo has id 99"),
        ("overload 200", "no servo has id 200"),
        ("battery nan", "0 to 20 volts"),
        ("set 20 colour 1", "homing_offset"),
        ("set 20 baud_rate 9", "from 0 to 6"),
        ("set 20 firmware 999", "cannot hold"),
    ],
)
def test_a_mistyped_fault_is_explained_and_changes_nothing(bus, line, named):
    with pytest.raises(ValueError, match=named):
        inject(bus, line)
    assert (set(registers(bus, "firmware")), set(registers(bus, "baud_rate"))) == ({52}, {3})
