"""What holds after any sequence of commands, sensor values, policy outputs and changes."""

import hashlib
import math
import os
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from duckboard.bodies.body import BodyFault, Sample, Vitals
from duckboard.bodies.fake import FakeBody
from duckboard.config.settings import SLOTS
from duckboard.policy.synthetic import write_synthetic
from tests.support import models
from tests.support.policy_sets import DEFAULT_FILES, write_set
from tests.support.rig import Rig

DEPTH = int(os.environ.get("DUCKBOARD_PROPERTY_DEPTH", "1"))
COMMAND = st.floats(-1000, 1000)
ANY_NUMBER = st.floats() | st.floats(-4, 4) | st.sampled_from([math.nan, math.inf, 3e38, 1e300])


class StrictBody(FakeBody):
    """Notes every write that a real robot must never get."""

    def __init__(self):
        super().__init__()
        self.torque_asked = self.deaf = self.absent = False
        self.offences = []

    def _may_fail(self, failing):
        if failing:
            raise BodyFault("no answer", expected="", found="", fix="")

    def connect(self):
        self._may_fail(self.absent)
        return ()

    def read(self, sample):
        self._may_fail(self.deaf or self.absent)
        super().read(sample)

    def write(self, targets):
        if not (np.abs(targets) <= math.pi).all():
            self.offences.append(f"targets {targets}")
        super().write(targets)

    def set_torque(self, on):
        if on and not self.torque_asked:
            self.offences.append("torque, unasked")
        self._may_fail(self.absent)
        self.torque = on


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bus", "sim"])
def test_no_sequence_writes_a_bad_target_or_turns_torque_on_unasked(tmp_path, kind):
    # Linear networks pass on whatever they are fed, and these two amplify it without bound.
    loud = models.linear(tmp_path / "loud.onnx", models.constant("w", models.WEIGHTS * 1e4))
    tame = models.linear(tmp_path / "tame.onnx")
    config = (
        f'[policy]\nwalk = "{tame}"\nstand = "{tame}"\nkick_left = "{loud}"\nroulade = "{loud}"\n'
    )
    labels = set()

    class Abuse(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.body = StrictBody()
            self.body.real = kind == "bus"
            self.rig = Rig(tmp_path, config, body=self.body)

        @initialize(walking=st.booleans())
        def begin(self, walking):
            if walking:
                self.ask_for_torque("enable", 105)
                labels.update(self.rig.labels(5, vx=0.3))

        @rule(method=st.sampled_from(["enable", "init"]), ticks=st.sampled_from([0, 1, 105]))
        def ask_for_torque(self, method, ticks):
            params = {"on": True} if method == "enable" else {}
            self.body.torque_asked |= self.rig.call(f"robot.{method}", **params)["accepted"]
            self.tick(ticks)

        @rule()
        def relax(self):
            self.rig.call("robot.relax")
            self.body.torque_asked = False
            self.tick(1)
            assert not self.body.torque or self.body.absent or not self.rig.loop.motors.linked

        @rule()
        def disable(self):
            self.rig.call("robot.enable", on=False)

        @rule(
            call=st.sampled_from(["move vx", "head head_yaw", "pose z", "mouth open", "look y"]),
            value=COMMAND,
        )
        def command(self, call, value):
            method, key = call.split()
            self.rig.call(f"robot.{method}", **{key: value})

        @rule(skill=st.sampled_from(["roulade", "kick_left", "ground_pick", "sit_toggle"]))
        def do(self, skill):
            self.rig.call("robot.do", skill=skill)
            self.tick(2)

        @rule(index=st.integers(0, Sample.SIZE - 1), value=ANY_NUMBER)
        def misread(self, index, value):
            self.body.sample.values[index] = value
            self.tick(1)

        @rule(falling=st.booleans())
        def read_sanely(self, falling):
            self.body.sample.values[:] = 0
            self.body.sample.gravity[:] = (0.6, 0, -0.8) if falling else (0, 0, -1)
            self.body.sample.gyro[1] = 4 * falling
            self.tick(5)

        @rule(volts=ANY_NUMBER)
        def supply(self, volts):
            self.body.vitals = Vitals(volts, (30.0,) * 15)

        @rule(fault=st.sampled_from(["deaf", "absent", "frozen"]), ticks=st.integers(1, 70))
        def fail_for_a_while(self, fault, ticks):
            for failing in (True, False):
                self.body.sample.imu_frozen = failing and fault == "frozen"
                setattr(self.body, fault, failing)
                self.tick(ticks)

        @rule(count=st.integers(1, 60))
        def tick(self, count):
            with np.errstate(all="ignore"):
                labels.update(self.rig.labels(count))

        @invariant()
        def nothing_forbidden_was_written(self):
            assert self.body.offences == []

    run_state_machine_as_test(
        Abuse, settings=settings(max_examples=10 * DEPTH, stateful_step_count=60)
    )
    assert {"walk", "stand", "homing", "held"} <= labels


@pytest.mark.slow
def test_the_config_the_report_and_the_running_network_always_agree(tmp_path):
    files = [
        str(write_synthetic(tmp_path / f"{n}.onnx", seed=n, recurrent=n == 0)) for n in range(3)
    ]
    nans = models.linear(tmp_path / "nan.onnx", models.constant("w", models.WEIGHTS * np.nan))
    bad = [str(write_synthetic(tmp_path / "old.onnx", observation_width=51)), str(nans)]
    defaults = write_set(tmp_path / "set")
    driven = set()

    class Changes(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = Path(tempfile.mkdtemp(dir=tmp_path))
            (self.folder / "set").symlink_to(defaults)
            self.rig = Rig(self.folder)
            self.wanted = {}

        @initialize()
        def begin(self):
            self.enable(on=True)

        @rule(slot=st.sampled_from(SLOTS[:3]), path=st.sampled_from([*files, *bad, "none", None]))
        def load(self, slot, path):
            self.rig.call("robot.loadPolicy", slot=slot, path=path)
            if path is None:
                self.wanted.pop(slot, None)
            elif path not in bad and (slot, path) != ("walk", "none"):
                self.wanted[slot] = path

        @rule()
        def reset_all(self):
            self.rig.call("robot.loadPolicy")
            self.wanted.clear()

        @rule()
        def reload(self):
            self.rig.call("robot.reloadPolicies")

        @rule(on=st.sampled_from([True, True, False]))
        def enable(self, on):
            self.rig.call("robot.enable", on=on)

        @rule()
        def sit_or_rise(self):
            self.rig.call("robot.do", skill="sit_toggle")

        @rule()
        def restart(self):
            self.rig.agent.close()
            self.rig = Rig(self.folder, None)

        @invariant()
        def all_three_agree(self):
            rig = self.rig
            rig.tick(104)
            assert not rig.call("robot.policies")["pending"]
            assert tomllib.loads(rig.config.read_text()).get("policy", {}) == self.wanted
            slots = rig.slots()
            for slot in SLOTS:
                default = DEFAULT_FILES.get(slot) and str(self.folder / "set" / DEFAULT_FILES[slot])
                path = self.wanted.get(slot, default)
                assert slots[slot]["path"] == (None if path == "none" else path)
                assert slots[slot]["overridden"] == (slot in self.wanted)
            motion = rig.controller.stepped
            assert bool(motion) == rig.controller.commands.enabled
            if motion:
                content = Path(slots[motion.role]["path"]).read_bytes()
                assert motion.network.digest == hashlib.sha256(content).hexdigest()
                driven.add(motion.role)

        def teardown(self):
            self.rig.agent.close()

    run_state_machine_as_test(
        Changes, settings=settings(max_examples=4 * DEPTH, stateful_step_count=20)
    )
    assert "walk" in driven
