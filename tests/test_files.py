import os
import pickle
from pathlib import Path

import pytest

from duckboard.files import OversizedFile, UnreadableFile, read_regular, write_atomically
from duckboard.paths import Root
from duckboard.text import printable


def test_a_pipe_is_refused_without_waiting_for_a_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UnreadableFile, match="not a regular file"):
        read_regular(tmp_path / "pipe", 10)


def test_the_limit_is_inclusive_and_its_fault_crosses_processes(tmp_path):
    (tmp_path / "file").write_bytes(b"x" * 10)
    assert read_regular(tmp_path / "file", 10) == b"x" * 10
    with pytest.raises(OversizedFile) as raised:
        read_regular(tmp_path / "file", 9)
    assert pickle.loads(pickle.dumps(raised.value)).to_json() == raised.value.to_json()


def test_a_write_keeps_the_link_and_the_mode_and_leaves_no_draft(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]


@pytest.mark.parametrize("target", ["/etc", "../../../../etc"])
def test_links_resolve_inside_a_root(tmp_path, target):
    (tmp_path / "link").symlink_to(target)
    assert Root(tmp_path).locate(Path("/link/passwd")) == tmp_path / "etc/passwd"


def test_a_loop_of_links_in_a_root_leads_nowhere(tmp_path):
    (tmp_path / "loop").symlink_to("/loop")
    assert not Root(tmp_path).locate(Path("/loop")).exists()


def test_control_characters_are_spelled_out_and_other_scripts_kept():
    assert printable("单脚 \x1b[2J\n\u202e") == "单脚 \\x1b[2J\\n\\u202e"
