"""Answers as types: what is sent, and what reading tolerates."""

import collections
import copy
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duckboard.client.snapshot import Snapshot
from duckboard.protocol.answers import Hello, Intent
from duckboard.protocol.health import BusHealth, Health, Verdict
from duckboard.protocol.state import State
from tests.support.commands import duckboard
from tests.support.robotd import stock_robotd

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
ANY_JSON = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.text(max_size=1), SCALARS)


def mostly(usual):
    """Each level of a message may be junk, but seldom, or no example would reach a deep field."""
    return st.integers(0, 7).flatmap(lambda dice: ANY_JSON if dice == 7 else usual)


def table(**fields):
    return mostly(st.fixed_dictionaries(fields))


def array(item):
    return mostly(st.lists(item, min_size=1, max_size=3))


SNAPSHOTS = table(
    health=table(healthy=SCALARS, degraded=SCALARS, bus=table(missing=array(ANY_JSON))),
    state=table(joints=array(ANY_JSON)),
    policies=table(slots=array(table(slot=ANY_JSON))),
    agent=table(skills=array(table(name=ANY_JSON))),
)


def test_a_field_with_a_default_is_left_out_and_one_without_is_sent_as_null():
    hello = Hello(api_version=41, daemon_version="1", revision=None, daemon="robotd")
    assert hello.to_json() == {"api_version": 41, "daemon_version": "1", "revision": None}
    bus = BusHealth(consecutive_errors=0, startup_failures=0, lost_reads=0, missing=())
    assert Health(healthy=True, degraded=False, reason=None, bus=bus).to_json() == {
        "healthy": True,
        "bus": {"consecutive_errors": 0, "startup_failures": 0, "lost_reads": 0},
    }


def test_whatever_is_received_is_read_as_the_declared_types():
    reached = collections.Counter()

    @given(SNAPSHOTS)
    def check(received):
        snapshot = Snapshot.read(received)
        missing, joints = snapshot.health.bus.missing, snapshot.state.joints
        assert snapshot.health.verdict in Verdict
        assert all(type(servo) is int for servo in missing)
        assert all(type(angle) in (int, float) for angle in joints)
        assert all(type(name) is str for name in snapshot.slots)
        reached.update(missing=bool(missing), joints=bool(joints), slots=bool(snapshot.slots))

    check()
    assert min(reached.values()) >= 20


def test_a_whole_number_that_is_sent_as_a_float_is_read_as_an_integer():
    health = Health.read({"bus": {"missing": [23.0]}, "goal_pwm": math.inf})
    assert (repr(health.bus.missing), health.goal_pwm) == ("(23,)", None)


def test_a_sensors_null_is_read_as_nan_and_an_absent_block_as_none():
    state = State.read({"joints": [None, 1], "imu": None})
    assert (math.isnan(state.joints[0]), state.joints[1], state.imu) == (True, 1, None)


@pytest.mark.parametrize("fields", [{"acepted": True}, {"accepted": True, "resaon": ""}, {}])
def test_a_misspelt_or_missing_field_is_refused(fields):
    with pytest.raises(TypeError):
        Intent(**fields)


def test_a_copy_keeps_what_was_received():
    received = {"accepted": True, "novel": 1}
    assert copy.deepcopy(Intent.read(received)).to_json() == received


def test_a_message_cannot_be_changed():
    with pytest.raises(AttributeError):
        Intent(accepted=False).accepted = True


def test_status_passes_on_the_fields_that_it_does_not_know(socket_path):
    with stock_robotd(socket_path) as robotd:
        robotd.health |= {"goal_pwm": 700, "battery": {"volts": 7, "percent": 1, "cells": [2]}}
        robotd.policies["slots"][0]["licence"] = None
        document = json.loads(duckboard("status", "--socket", socket_path, "--json").stdout)
    assert (document["health"], document["policies"]) == (robotd.health, robotd.policies)
    assert "agent" not in document
