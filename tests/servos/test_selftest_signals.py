"""Real signals to the self-test, in this process, with the twin in lockstep.

A signal only leaves a note, and a step sees only the note. So each signal is sent once, and each
step gets one signal, followed by all the others while it cleans up.
"""

import signal

import pytest
from msgspec.structs import replace

from duckboard.cli.servos.technician import keyboard
from duckboard.servos import inspection, selftest
from tests.support.bench import twin_on_bench
from tests.support.bus import registers

_SPARED = "KILL", "STOP", "CHLD", "CONT", "URG", "WINCH"
SIGNALS = sorted(signal.valid_signals() - {signal.Signals["SIG" + name] for name in _SPARED})
# What the technician was last told, and whether a servo has torque by then.
STEPS = [
    ("Counting", False),
    ("Move left_hip_yaw by hand", False),
    ("Hold the trunk level", False),
    ("Tip the robot forward", False),
    ("Hang the robot level again", False),
    ("Moving", False),
    ("Moving", True),
    ("Did left_hip_yaw really turn", False),
]


@pytest.fixture(autouse=True)
def _one_joint(monkeypatch):
    """Every joint takes the same steps."""
    search = inspection.search

    def only_one(wire):
        found = search(wire)
        return replace(found, servos={20: found.servos[20]})

    monkeypatch.setattr(inspection, "PINGS", 2)
    monkeypatch.setattr(inspection, "search", only_one)
    monkeypatch.setattr(selftest, "judge", lambda *_: [])


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_that_would_end_or_stop_the_process_is_noted_instead(number):
    before = signal.getsignal(number)
    with keyboard(on_stderr=False) as person:
        assert person.stop_reason() is None
        signal.raise_signal(number)
        assert person.stop_reason().startswith(f"signal {number} ")
    assert signal.getsignal(number) == before


def test_a_held_ctrl_c_interrupts_no_further_wait_for_a_servo():
    with keyboard(on_stderr=False):
        signal.raise_signal(signal.SIGINT)
        assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN


@pytest.mark.slow
@pytest.mark.parametrize(("step", "powered"), STEPS)
def test_signals_at_a_step_and_in_its_clean_up_leave_torque_off(tmp_path, step, powered):
    with (
        twin_on_bench(tmp_path, "set all torque 1", "loose 20") as (bench, bus),
        keyboard(on_stderr=False) as person,
    ):
        technician, write_each, packets_since = bench.technician, bench.wire.write_each, []

        def stop_reason():
            if technician.told[-1].startswith(step) and bus.duck.servos[20]["torque"] == powered:
                signal.raise_signal(SIGNALS[STEPS.index((step, powered))])
            return person.stop_reason()

        def write_amid_signals(*packet):
            if person.stop_reason():
                packets_since.append(packet)
                for number in SIGNALS:
                    signal.raise_signal(number)
            write_each(*packet)

        technician.stop_reason, bench.wire.write_each = stop_reason, write_amid_signals
        result = selftest.run_selftest(bench, tmp_path, guided=True)
        assert packets_since
        assert technician.told[-1].startswith(step)
        assert [each.id for each in result.findings] == ["unfinished"]
        assert registers(bus, "torque") + registers(bus, "led") == [0] * 30
        assert registers(bus, "p_gain") == [400] * 15
    assert not (tmp_path / "selftest.json").exists()
