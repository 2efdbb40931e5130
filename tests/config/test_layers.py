import math
import os
from operator import attrgetter
from typing import Annotated, get_args, get_origin, get_type_hints

import pytest

from duckboard import paths
from duckboard.config.keys import is_essential
from duckboard.config.layers import read_config
from duckboard.config.settings import Settings
from duckboard.errors import ConfigFault
from duckboard.files import MIB
from duckboard.paths import Root


def layered(tmp_path, base=None, upper=None):
    root = Root(tmp_path)
    for path, text in ((paths.BASE_CONFIG, base), (paths.UPPER_CONFIG, upper)):
        if text is not None:
            root.locate(path).parent.mkdir(parents=True)
            root.locate(path).write_text(text)
    return read_config(None, root)


def named(tmp_path, content):
    (tmp_path / "robotd.toml").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return read_config(tmp_path / "robotd.toml")


def test_with_no_file_every_key_has_its_default(tmp_path):
    config = layered(tmp_path)
    assert (config.settings.control.hz, config.settings.policy.gain) == (50, 200)
    assert (config.warnings, config.write_path) == ((), paths.UPPER_CONFIG)


def test_tables_merge_by_key_and_arrays_replace_whole(tmp_path):
    base = '[policy]\ngain = 100\nmode = "roller"\n[[policy.skill]]\nname = "a"\n'
    config = layered(tmp_path, base, '[policy]\ngain = 150\n[[policy.skill]]\nname = "b"\n')
    policy = config.settings.policy
    assert (policy.gain, policy.mode, [s.name for s in policy.skill]) == (150, "roller", ["b"])
    assert config.sources["policy.gain"] == paths.UPPER_CONFIG
    assert config.sources["policy.mode"] == paths.BASE_CONFIG
    assert config.beneath.policy.gain == 100


def test_an_invalid_base_stops_startup(tmp_path):
    with pytest.raises(ConfigFault, match=r"/etc/robot/robotd.toml: is not valid TOML.*line 1"):
        layered(tmp_path, "[policy\n", "")


def test_an_invalid_upper_file_is_ignored_whole_and_reported(tmp_path):
    config = layered(tmp_path, "[policy]\ngain = 100", "[policy]\ngain = 150\nenabled = 1")
    assert config.settings.policy.gain == 100
    assert "policy.enabled is 1, expected true or false" in str(config.upper_fault)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[control]\nhz = 0", "control.hz is 0, expected an integer from 1 to 1000"),
        ("[policy]\ngain = true", "policy.gain is true, expected an integer"),
        ("[policy]\naction_scale = nan", "policy.action_scale is NaN, expected a number"),
        ('[policy]\nmode = "run"', 'expected "walk" or "roller"'),
        ("policy = 3", "policy is 3, expected a table"),
        ("[[policy.skill]]\nduration = 1", r"policy.skill\[0\].name is missing"),
        ('[[policy.skill]]\nname = "a"\ncommand = [1, 2]', "expected an array of 3 numbers"),
        ('[[policy.skill]]\nname = "a"\n' * 257, "257 entries, expected at most 256"),
        ("a = " + "[" * 5000, "nested over the limit of 32 levels"),
        ("a = " + "[" * 32 + "]" * 32, "nested over the limit of 32 levels"),
        ("a." * 20 + "a = {" + "b." * 20 + "b = 1}", "nested over the limit of 32 levels"),
        ("[" + 'a . \'b\'."c\\"".' * 50_000 + "d]", "nested over the limit of 32 levels"),
        ("[policy]".encode("utf-16"), "is not UTF-8 text"),
        (b"#" * (MIB + 1), "over the limit of 1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(ConfigFault, match=message):
        named(tmp_path, text)


def ranged_keys():
    for section, kind in get_type_hints(Settings).items():
        for key, hint in get_type_hints(kind, include_extras=True).items():
            for option in (hint, *get_args(hint)):
                if get_origin(option) is Annotated:
                    yield f"{section}.{key}", *get_args(option)


def test_every_range_takes_its_ends_and_refuses_the_next_number(tmp_path):
    keys = list(ranged_keys())
    assert len(keys) > 20
    for key, kind, bounds in keys:
        for end, way in ((bounds.ge, -1), (bounds.le, 1)):
            if not key.startswith("pickup."):  # its two thresholds must also be in order
                assert attrgetter(key)(named(tmp_path, f"{key} = {end}").settings) == end
            past = end + way if kind is int else math.nextafter(end, way * math.inf)
            if is_essential(key):
                with pytest.raises(ConfigFault, match=f"{key} is .*, expected .* from"):
                    named(tmp_path, f"{key} = {past}")
            else:
                config = named(tmp_path, f"{key} = {past}")
                assert config.settings == Settings()
                assert f"{key} is " in config.warnings[0].text


def test_a_bad_limit_leaves_the_rest_of_its_file_in_force(tmp_path):
    upper = '[safety]\ndeadman_ms = "soon"\n[policy]\ngain = 150'
    config = layered(tmp_path, "[safety]\ndeadman_ms = 300", upper)
    assert (config.settings.safety.deadman_ms, config.settings.policy.gain) == (300, 150)
    assert (config.upper_fault, config.warnings[0].code) == (None, "config.bad_value")


def test_dots_in_text_and_nesting_at_the_limit_are_read(tmp_path):
    text = f"# {'.' * 80}\n[{'a.' * 29}a]\nb = [{'0.5, ' * 40}]"
    assert named(tmp_path, text).warnings == ()


def test_a_pipe_is_not_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ConfigFault, match="not a regular file"):
        read_config(tmp_path / "pipe")


def test_a_byte_order_mark_crlf_and_letter_case_change_nothing(tmp_path):
    clean = named(tmp_path, '[board]\nversion = "beta"\n[policy]\nmode = "roller"\n')
    saved = named(tmp_path, '\ufeff[board]\r\nversion = "Beta"\r\n\r\n[policy]\r\nmode = "ROLLER"')
    assert saved.settings == clean.settings
    assert saved.warnings == ()


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("[Policy]\ngain = 1", "section [Policy] is ignored; did you mean [policy]?"),
        ('[policy]\nWalk = "x"', "unknown key policy.Walk is ignored; did you mean walk?"),
        ('walk = "x"', "walk stands outside any section"),
        pytest.param("[policy]\n" + "k" * 999 + " = 1", f"policy.{'k' * 93} is ignored", id="long"),
    ],
)
def test_a_key_that_would_be_silently_lost_is_named(tmp_path, text, warning):
    (only,) = named(tmp_path, text).warnings
    assert warning in only.text


def test_a_feetech_port_marks_other_servos(tmp_path):
    with pytest.raises(ConfigFault, match=r"bus\.port marks a robot with other servos"):
        named(tmp_path, '[bus]\nport = "feetech:/dev/ttyS2"').require_stock_bus()


@pytest.mark.parametrize("typo", ['[policy]\ngain = "200"\n', "[policy\ngain = 200\n"])
def test_an_ignored_upper_file_still_says_which_hardware_this_is(tmp_path, typo):
    upper = f'\ufeff[board]\r\nversion = "beta"\r\n{typo}[bus]\nprotocol = "feetech"\n'
    config = layered(tmp_path, "[policy]\ngain = 190", upper)
    assert config.upper_fault
    assert (config.settings.board.version, config.settings.policy.gain) == ("beta", 190)
    with pytest.raises(ConfigFault, match=r"bus\.protocol"):
        config.require_stock_bus()


def test_a_board_that_cannot_be_read_keeps_the_port_closed(tmp_path):
    config = layered(tmp_path, "", '[board]\nversion = "betta"\n')
    with pytest.raises(ConfigFault, match=r"board\.version"):
        config.require_stock_bus()


def test_values_that_cannot_walk_are_warned_of(tmp_path):
    config = named(tmp_path, "[control]\nhz = 100\ncmd_alpha = 0\n[policy]\nlegs_lowpass = 0")
    assert [warning.text.split(" is ")[0] for warning in config.warnings] == [
        "control.hz",
        "control.cmd_alpha",
        "policy.legs_lowpass",
    ]
