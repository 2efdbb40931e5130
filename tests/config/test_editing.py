import os
import signal
import sys
import tomllib

import pytest

from duckboard.config import editing
from duckboard.config.layers import MAX_CONFIG_BYTES
from duckboard.errors import ConfigFault


@pytest.fixture
def config(tmp_path):
    return tmp_path / "robotd.toml"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "[audio]\nvolume = nan\n",
        "policy = { gain = 1 }\n",
        "policy.gain = 1\n[pad]\na = 1\n",
        '[[policy.skill]]\nname = "a"\n',
        '[[policy.skill]]\nname = "a"\n[pad]\na = 1\n[policy]\ngain = 1\n',
    ],
)
def test_every_way_to_spell_the_section_can_be_edited(config, text):
    config.write_text(text)
    path = '/a "quoted" \\ canard é.onnx'
    editing.set_slots(config, {"walk": path})
    assert tomllib.loads(config.read_text())["policy"]["walk"] == path


def test_a_removed_key_leaves_its_comment(config):
    config.write_text('[policy]\nwalk = "/a"  # for the carpet\ngain = 1\n')
    editing.set_slots(config, {"walk": None})
    assert config.read_text() == "[policy]\ngain = 1\n# for the carpet\n"


def test_crlf_stays_crlf(config):
    config.write_bytes(b"[policy]\r\ngain = 1\r\n")
    editing.set_slots(config, {"walk": "/a"})
    assert config.read_bytes() == b'[policy]\r\ngain = 1\r\nwalk = "/a"\r\n'


def test_nothing_to_change_writes_nothing(config):
    assert not editing.set_slots(config, {"walk": None})
    assert not config.exists()


def test_an_invalid_file_is_never_overwritten(config):
    config.write_text("[audio\nprecious")
    with pytest.raises(ConfigFault, match="not valid TOML"):
        editing.set_slots(config, {"walk": "/a"})
    assert config.read_text() == "[audio\nprecious"


def test_skills_that_are_scattered_through_the_file_keep_their_comments(config):
    config.write_text(
        '[policy]\ngain = 1\n[[policy.skill]]\nname = "a" # first\n[pad]\nx = 1\n'
        '[[policy.skill]]\nname = "b" # second\n'
    )
    for skills in (
        [{"name": "a", "duration": 2.0}, {"name": "b"}, {"name": "c", "params": {"gain_ratio": 1}}],
        [{"name": "b"}],
    ):
        editing.set_skills(config, skills)
        assert tomllib.loads(config.read_text()) == {
            "policy": {"gain": 1, "skill": skills},
            "pad": {"x": 1},
        }
        assert "# second" in config.read_text()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_system_call_of_a_write_leaves_the_old_file_or_the_new(config):
    old, new = '[policy]\nwalk = "/old"\n', '[policy]\nwalk = "/new"\n'

    def die_at(count):
        def profile(_frame, event, function):
            nonlocal count
            if event == "c_call" and (
                function.__module__ == "posix" or function.__name__ in ("write", "flush")
            ):
                count -= 1
                if count < 0:
                    os.kill(os.getpid(), signal.SIGKILL)

        return profile

    left = []
    for count in range(200):
        config.write_text(old)
        if (child := os.fork()) == 0:
            try:
                sys.setprofile(die_at(count))
                editing.set_slots(config, {"walk": "/new"})
            finally:
                os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            break
        left.append(config.read_text())
    assert set(left) == {old, new}


def test_an_edit_that_the_next_start_would_refuse_is_not_saved(config):
    text = f"[audio]\nnote = '{'x' * 99}'\n"
    config.write_text(text)
    with pytest.raises(ConfigFault, match="over the limit of 1 MiB"):
        editing.set_slots(config, {"walk": "x" * (MAX_CONFIG_BYTES - 100)})
    assert config.read_text() == text


def test_a_skill_with_whole_numbers_as_people_type_them_can_be_changed(config):
    config.write_text('[[policy.skill]]\nname = "bow"\nduration = 1\ncommand = [1, 0, 0]\n')
    skills = [{"name": "bow", "duration": 1.0, "command": [1.0, 0.0, 0.0], "path": "/b.onnx"}]
    editing.set_skills(config, skills)
    assert tomllib.loads(config.read_text()) == {"policy": {"skill": skills}}
