"""Answers as types: what is sent, and what reading tolerates."""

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

KEYS = st.sampled_from(
    ["health", "policies", "agent", "state", "bus", "missing", "slots", "joints", "move", "reason"]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


def test_a_field_with_a_default_is_left_out_and_one_without_is_sent_as_null():
    hello = Hello(api_version=41, daemon_version="1", revision=None, daemon="robotd")
    assert hello.to_json() == {"api_version": 41, "daemon_version": "1", "revision": None}
    bus = BusHealth(consecutive_errors=0, startup_failures=0, lost_reads=0, missing=())
    assert Health(healthy=True, degraded=False, reason=None, bus=bus).to_json() == {
        "healthy": True,
        "bus": {"consecutive_errors": 0, "startup_failures": 0, "lost_reads": 0},
    }


@given(ANY_JSON)
def test_whatever_is_received_is_read_as_the_declared_types(received):
    snapshot = Snapshot.read(received)
    assert snapshot.health.verdict in Verdict
    assert all(type(servo) is int for servo in snapshot.health.bus.missing)
    assert all(type(angle) in (int, float) for angle in snapshot.state.joints)
    assert all(type(name) is str for name in snapshot.slots)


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
