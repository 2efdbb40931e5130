"""What a recording's page holds. tests/system/test_recording_page.py opens it in a browser."""

import json
import re

import numpy as np
import pytest
from msgspec import structs

from duckboard import robot
from duckboard.pages.playback import MOST_ROWS
from duckboard.pages.recording import recording_page
from duckboard.recording.file import load_recording
from tests.support.recordings import run


def columns_of(page):
    (data,) = re.findall('<script type="application/json">(.*?)</script>', page)
    columns = {}
    for name, (unit, steps) in json.loads(data)["columns"].items():
        steps = np.array(steps, float)
        columns[name] = np.where(np.isnan(steps), np.nan, unit * np.nancumsum(steps))
    return columns


def with_rows(recording, rows):
    return structs.replace(recording, ticks={k: v[rows] for k, v in recording.ticks.items()})


def test_export_writes_a_page_with_each_angle_and_the_right_leg_mirrored(short_walk, tmp_path):
    assert run("export", short_walk[1], "--out", tmp_path / "walk.HTML").exit_code == 0
    columns = columns_of((tmp_path / "walk.HTML").read_text("utf-8"))
    positions = load_recording(short_walk[1]).ticks["positions"]
    signs = np.repeat([1, 1, -1], 5)
    shown = np.transpose([columns[joint] for joint in robot.JOINT_NAMES])
    assert shown == pytest.approx(positions * signs, abs=0.00051)


def test_a_command_shows_only_where_a_network_was_given_it(short_walk):
    recording = load_recording(short_walk[1])
    recording.ticks["observations"][:, 48:51] = 0.3, -0.1, 0.5
    columns, stepped = columns_of(recording_page("a", recording)), recording.ticks["digest"] != ""
    asked = np.transpose([columns[f"{n} asked"] for n in ("ahead", "to the left", "turning left")])
    assert asked[stepped] == pytest.approx(np.tile([0.3, -0.1, 0.5], (stepped.sum(), 1)))
    assert np.isnan(asked[0]).all()


def test_a_long_recording_is_thinned_and_keeps_its_one_late_tick(short_walk):
    recording = with_rows(load_recording(short_walk[1]), np.full(31_000, -1))
    recording.ticks["time_s"] = np.arange(31_000) / 1000
    recording.ticks["time_s"][7778:] += 0.094
    columns = columns_of(recording_page("a", recording))
    assert len(columns["time"]) <= MOST_ROWS
    assert columns["period"].max() == pytest.approx(95)


def test_a_recording_with_no_ticks_or_only_garbage_still_gets_a_page(short_walk):
    recording = load_recording(short_walk[1])
    assert "It holds no ticks." in recording_page("a", with_rows(recording, slice(0)))
    for name in ("positions", "quat", "gravity", "currents_ma"):
        recording.ticks[name][:] = np.inf
    page = recording_page("a", recording)
    assert "Not measured." in page
    assert not {"left_knee", "qw", "tilt"} & columns_of(page).keys()
