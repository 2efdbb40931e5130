"""`release install` with what real minisign has signed."""

import json
import os
import signal
import subprocess
import tarfile

import pytest
from click.testing import CliRunner

from duckboard.cli.main import main
from duckboard.release import signing
from duckboard.release.installer import lay_release
from duckboard.release.keys import read_key
from tests.support.commands import DUCKBOARD, duckboard
from tests.support.releases import STATE, Signer, archive_of, stand_in_bundle, stock_root, tree
from tests.support.waiting import wait_for


@pytest.fixture
def signer(tmp_path):
    return Signer(tmp_path / "keys")


@pytest.fixture
def root(tmp_path, signer):
    root = stock_root(tmp_path / "root")
    lay_release(root, stand_in_bundle(tmp_path, "1.0.0"), [read_key(signer.public)])
    return root


@pytest.fixture
def archive(tmp_path, signer):
    return signer.sign(archive_of(stand_in_bundle(tmp_path, "2.0.0")))


def install(root, archive):
    result = CliRunner().invoke(main, f"release install {archive} --root {root} --json".split())
    answer = json.loads(result.stdout)
    assert result.exit_code == (0 if answer["ok"] else 1)
    return answer


def refusal(root, archive):
    before = tree(root)
    answer = install(root, archive)
    assert (answer["outcome"], answer["changed"]) == ("refused", False)
    assert tree(root) == before
    return answer["error"]["message"]


def signature(archive):
    return archive.with_name(f"{archive.name}.minisig")


def test_sign_is_accepted_and_a_second_install_changes_nothing(root, archive, signer):
    signature(archive).unlink()
    assert duckboard("release", "sign", archive, "--key", signer.secret).returncode == 0
    first = install(root, archive)
    assert (first["outcome"], first["changed"], first["version"]) == ("installed", True, "2.0.0")
    before = tree(root)
    second = install(root, archive)
    assert (second["outcome"], second["changed"]) == ("unchanged", False)
    assert tree(root) == before


def test_sign_says_so_when_given_the_public_key(archive, signer):
    done = duckboard("release", "sign", archive, "--key", signer.public)
    assert done.returncode == 1
    assert "give the secret key" in done.stderr


def test_an_unsigned_bundle_leaves_no_trace(root, archive):
    signature(archive).write_text("<html>404</html>")
    assert "not signed" in refusal(root, archive)
    signature(archive).unlink()
    assert "not signed" in refusal(root, archive)


@pytest.mark.parametrize(
    "change", [lambda old: old[:-1], lambda old: old + b"\0", lambda old: old[:4] + b"!" + old[5:]]
)
def test_a_changed_or_truncated_bundle_leaves_no_trace(root, archive, change):
    archive.write_bytes(change(archive.read_bytes()))
    assert "does not match its signature" in refusal(root, archive)


def test_a_signature_vouches_for_nothing_else(root, signer, tmp_path):
    foreign = archive_of(stand_in_bundle(tmp_path, "2.0.0", arch="riscv64"))
    assert "built for riscv64" in refusal(root, signer.sign(foreign))
    escaping = archive_of(stand_in_bundle(tmp_path, "3.0.0"), tarfile.TarInfo("../x"))
    assert "leaves its folder" in refusal(root, signer.sign(escaping))
    older = archive_of(stand_in_bundle(tmp_path, "0.9.0"))
    assert "is older" in refusal(root, signer.sign(older))


def test_what_is_no_archive_is_refused_at_once(root, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate((1 << 30) + 1)
    for name, reason in {"pipe": "pipe", "huge": "1 GiB", "gone": "no such", ".": "folder"}.items():
        assert reason in refusal(root, tmp_path / name)


def test_keys_are_rotated_and_revoked_by_their_files(root, archive, signer, tmp_path):
    successor, keys = Signer(tmp_path / "next"), root / STATE / "trusted_keys"
    assert "does not trust" in refusal(root, successor.sign(archive))
    (keys / "broken.pub").write_text("not a key")
    (keys / "NEXT.PUB").write_bytes(successor.public.read_bytes())
    assert install(root, archive)["ok"]
    (keys / "minisign.pub").unlink()
    assert "does not trust" in refusal(root, signer.sign(archive))


def test_a_signature_that_went_through_notepad_still_verifies(root, archive):
    text = signature(archive).read_text().replace("\n", "\r\n")
    signature(archive).write_bytes(f"\ufeff{text}\r\n".encode())
    assert install(root, archive)["ok"]


def test_the_verified_bytes_are_unpacked_even_if_the_file_is_swapped(
    root, archive, tmp_path, monkeypatch
):
    other, matches = archive_of(stand_in_bundle(tmp_path, "6.6.6")).read_bytes(), signing.matches

    def swap(*given):
        archive.write_bytes(other)
        return matches(*given)

    monkeypatch.setattr(signing, "matches", swap)
    assert install(root, archive)["ok"]
    assert archive.read_bytes() == other
    assert os.readlink(root / STATE / "current") == "releases/2.0.0"


def test_an_install_outlives_its_ssh_session_and_keeps_a_second_one_out(root, signer, tmp_path):
    started, go = tmp_path / "started", tmp_path / "go"
    slow = f'#!/bin/sh\ntouch {started}; cat {go}; cat "${{0%/*}}/../check.json"'
    os.mkfifo(go)
    bundle = stand_in_bundle(tmp_path, "2.0.0", files={"bin/duckboard": slow})
    archive = signer.sign(archive_of(bundle))
    terminal, its_end = os.openpty()
    command = [*DUCKBOARD, "release", "install", archive, "--root", root]
    with subprocess.Popen(command, stdout=its_end, stderr=its_end, start_new_session=True) as first:
        try:
            wait_for(started.exists)
            assert "another install" in refusal(root, archive)
            os.close(terminal)
            os.close(its_end)
            os.killpg(first.pid, signal.SIGHUP)
            go.write_text("")
            first.wait()
        finally:
            first.kill()
    assert os.readlink(root / STATE / "current") == "releases/2.0.0"
    assert os.readlink(root / STATE / "previous") == "releases/1.0.0"
