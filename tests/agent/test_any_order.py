"""What holds after any commands and faults in any order, on the twin."""

import collections
import os
import re

import numpy as np
import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from duckboard import robot
from duckboard.bodies.body import BodyFault, Vitals
from duckboard.bodies.twin.body import TwinBody
from duckboard.config.settings import GuardSettings
from duckboard.control.phases import BALANCING, IDLE, READY, RULES, Phase, PhaseEvent
from duckboard.robot.links import LINKS
from tests.support import models
from tests.support.rig import Rig

DEPTH = int(os.environ.get("DUCKBOARD_PROPERTY_DEPTH", "1"))
JOINTS = list(robot.POLICY_JOINTS)
LOWEST, HIGHEST = np.transpose([LINKS[robot.JOINT_NAMES[joint]].travel for joint in JOINTS])
GIVE_RAD = 0.25  # the twin's stops are soft, so a measured pose can lie a little past one
FAULTS = ["absent", "deaf", "frozen", "unready", "overload", "hot", "flat", "gain", "torque"]


class FaultyTwin(TwinBody):
    real = pseudo_terminal = True

    def __init__(self):
        super().__init__()
        self.faults, self.torque, self.torque_asked, self.offences = set(), False, False, []
        self.ticks_since_asked = 0

    def _fail_on(self, *faults):
        if self.faults & {"absent", *faults}:
            raise BodyFault("no answer", expected="", found="", fix="")

    def connect(self):
        self._fail_on()
        return ()

    def read(self, sample):
        self._fail_on("deaf")
        super().read(sample)
        sample.imu_frozen, sample.imu_ready = "frozen" in self.faults, "unready" not in self.faults

    def read_vitals(self):
        self._fail_on("deaf")
        celsius = 69.0 if "hot" in self.faults else 35.0
        errors = {23: ("overload",)} if "overload" in self.faults else {}
        return Vitals(5.0 if "flat" in self.faults else 7.4, (celsius,) * 15, errors)

    def write(self, targets):
        if self.twin.held:  # it then moves joints straight to their targets, even through a stop
            targets = targets.copy()
            targets[JOINTS] = np.clip(targets[JOINTS], LOWEST, HIGHEST)
        super().write(targets)

    def set_gain(self, gain):
        self._fail_on("gain")
        super().set_gain(gain)

    def set_torque(self, on):
        if on and not self.torque_asked:
            self.offences.append("torque, unasked")
        if on and not self.torque and self.ticks_since_asked > 150:
            self.offences.append("torque, late")
        self._fail_on("torque")
        self.torque = on
        super().set_torque(on)

    def reboot(self, servo_ids):
        self._fail_on()
        self.faults.discard("overload")


@pytest.mark.slow
def test_the_robot_is_safe_and_health_says_why_after_any_commands_and_faults(tmp_path):
    wild = models.linear(tmp_path / "wild.onnx", models.constant("w", models.WEIGHTS * 57))
    config = f'[policy]\nkick_left = "{wild}"\n[duckboard]\ntrial = false\n'
    phases, stops, judged = set(), set(), collections.Counter()

    class AnyOrder(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.body = FaultyTwin()
            self.rig = Rig(tmp_path, config, body=self.body)
            self.controller = self.rig.controller
            self.wants_to_walk = self.relaxed = False
            self.well_ticks = 0

        @initialize()
        def begin(self):
            self.ask("enable", 105)

        @rule(
            wish=st.sampled_from(
                ["enable"] * 4 + ["init", "disable", "relax", "rest", "shutdown", "rebootMotors"]
            ),
            ticks=st.sampled_from([0, 1, 20, 110]),
        )
        def ask(self, wish, ticks):
            method, params = wish, {}
            if wish in ("enable", "disable"):
                method, params = "enable", {"on": wish == "enable"}
            if self.rig.call(f"robot.{method}", **params)["accepted"]:
                self.wants_to_walk = wish == "enable"
                if wish in ("enable", "init"):
                    self.body.torque_asked, self.relaxed = True, False
                    self.body.ticks_since_asked = 0
                elif wish == "relax":
                    self.relaxed, self.well_ticks = True, 0
            self.wait(ticks)

        @rule(skill=st.sampled_from(["kick_left", "roulade", "ground_pick", "sit_toggle"]))
        def do(self, skill):
            self.rig.call("robot.do", skill=skill)
            self.wait(10)

        @rule(mode=st.sampled_from(["walk", "roller"]))
        def replace_the_networks(self, mode):
            self.rig.call("robot.setMode", mode=mode)
            self.wait(3)

        @rule(fault=st.sampled_from(FAULTS), ticks=st.sampled_from([1, 10, 60]), ends=st.booleans())
        def fail(self, fault, ticks, ends):
            self.body.faults.add(fault)
            self.wait(ticks)
            if ends:
                self.body.faults.clear()

        @rule(pose=st.sampled_from(["held", "held", "seat", "back"]))
        def mend_and_place(self, pose):
            self.body.faults.clear()
            self.body.twin.place(pose)
            self.wait(15)

        @rule(ticks=st.sampled_from([5, 60, 300]))
        def wait(self, ticks):
            for _ in range(ticks):
                self.rig.tick()
                self.body.ticks_since_asked += 1
                self.well_ticks = 0 if self.body.faults else self.well_ticks + 1
                if not self.body.torque and self.controller.phase is Phase.RELAXED:
                    self.body.torque_asked = False
                phases.add(self.controller.phase)
                if trouble := self.controller.trouble:
                    stops.add(trouble.event)

        @invariant()
        def a_relax_ends_with_torque_off(self):
            # What a servo refused is sent again within a second.
            if self.relaxed and self.well_ticks > 51:
                judged["relaxed"] += 1
                assert not self.body.torque

        @invariant()
        def only_an_enable_or_an_init_turns_torque_on(self):
            assert self.body.offences == []

        @invariant()
        def no_joint_is_left_pulling_against_a_stop(self):
            if self.body.torque and self.controller.phase in IDLE | {READY}:
                judged["holding"] += 1
                targets = self.controller.targets.values[JOINTS]
                assert (targets > LOWEST - GIVE_RAD).all()
                assert (targets < HIGHEST + GIVE_RAD).all()

        @invariant()
        def health_names_what_keeps_it_from_walking(self):
            controller, health = self.controller, self.rig.health()
            about_to = controller.commands.orders or controller.phase not in IDLE | BALANCING
            blind_for_a_moment = controller.commands.enabled and self.well_ticks < 52
            if self.wants_to_walk and not (controller.stepped or about_to or blind_for_a_moment):
                judged["kept from walking"] += 1
                assert health.get("reasons") or health.get("warnings")

        def teardown(self):
            self.rig.agent.close()

    # Hypothesis also draws on the source's constants, so any edit can change what a seed covers.
    for number in range(8):
        run_state_machine_as_test(
            seed(number)(AnyOrder),
            settings=settings(max_examples=8 * DEPTH, stateful_step_count=30),
        )
        if len(phases) >= 10 and len(stops) >= 3 and len(judged) == 3:
            break
    assert len(phases) >= 10
    assert len(stops) >= 3
    assert len(judged) == 3, f"an invariant never applied: {judged}"


def test_every_event_has_a_rule_and_a_disable_and_a_relax_act_in_every_phase():
    assert set(RULES) == set(PhaseEvent)
    assert set(RULES[PhaseEvent.RELAX].moves.items()) == {(phase, Phase.RELAXED) for phase in Phase}
    after = {to or phase for phase, to in RULES[PhaseEvent.DISABLE].moves.items()}
    assert (set(RULES[PhaseEvent.DISABLE].moves), after) == (
        set(Phase),
        IDLE | {READY, Phase.FADING},
    )


def test_the_manual_has_every_phase_stop_and_guard_setting(pytestconfig):
    page = (pytestconfig.rootpath / "docs/agent.md").read_text()
    diagram = page.split("```mermaid")[1].split("```")[0]
    assert set(re.findall(r"^ {8}(\w+)$", diagram, re.MULTILINE)) == set(Phase)
    stops = {event for event, rule in RULES.items() if rule.message}
    assert set(re.findall(r"[Ss]top `(\w+)`", page)) == stops
    assert [key for key in GuardSettings.__struct_fields__ if f"`{key}`" not in page] == []
