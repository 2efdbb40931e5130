"""Our keys and signatures, against real minisign, both ways."""

import subprocess

import pytest

from duckboard.release import signing
from duckboard.release.errors import BadKey, BadSignature
from duckboard.release.keys import default_secret_path, keys_to_trust, own_key, read_key
from duckboard.release.signature import signature_path, verified_by
from tests.support.releases import Signer
from tools.host.programs import require


def minisign(*words, typed=""):
    done = subprocess.run([require("minisign"), *words], input=typed.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("MINISIGN_CONFIG_DIR", str(tmp_path / "keys"))
    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "é b.tar.gz").write_bytes(b"duck" * 1000)
    return tmp_path / "é b.tar.gz"


@pytest.mark.parametrize("password", [None, "sésame"])
def test_minisign_takes_our_key_and_our_signature(archive, monkeypatch, password):
    monkeypatch.setattr(signing, "OPERATIONS", 1 << 19)
    monkeypatch.setattr(signing, "MEMORY_BYTES", 1 << 24)
    key = signing.generate(default_secret_path(), password and (lambda: password))
    assert default_secret_path().stat().st_mode & 0o777 == 0o600
    assert own_key() == key
    signing.unlock(default_secret_path(), lambda: password).sign(archive)
    minisign("-V", "-p", key.file, "-m", archive)
    for legacy in [], ["-l"]:
        minisign("-S", *legacy, "-m", archive, typed=f"{password}\n")
        with verified_by(archive, [key]) as copy:
            assert copy.read() == archive.read_bytes()
    if password:
        with pytest.raises(BadKey, match="password is wrong"):
            signing.unlock(default_secret_path(), lambda: "sesame")


def test_we_sign_with_the_key_that_minisign_made(archive):
    minisign("-G", "-W")
    signing.unlock(default_secret_path(), pytest.fail).sign(archive)
    minisign("-V", "-m", archive)
    assert own_key().text == read_key(archive.with_name("minisign.pub")).text


@pytest.mark.parametrize("changed", ["archive", "comment"])
def test_a_change_is_found(archive, tmp_path, changed):
    signer = Signer(tmp_path / "signer")
    path = signer.sign(archive) if changed == "archive" else signature_path(signer.sign(archive))
    path.write_bytes(path.read_bytes().replace(b"duck", b"dusk", 1).replace(b"hashed", b"hushed"))
    refused = pytest.raises(BadSignature, match="does not match")
    with refused, verified_by(archive, [read_key(signer.public)]):
        pass


@pytest.mark.parametrize("name", ["minisign.key", "minisign.pub"])
def test_no_key_is_overwritten(archive, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(BadKey, match="exists"):
        signing.generate(tmp_path / "minisign.key", None)
    assert [path.read_text() for path in tmp_path.glob("minisign.*")] == ["mine"]


def test_a_key_with_a_password_does_not_vouch_for_a_stray_public_one(
    archive, tmp_path, monkeypatch
):
    monkeypatch.setattr(signing, "OPERATIONS", 1 << 19)
    monkeypatch.setattr(signing, "MEMORY_BYTES", 1 << 24)
    signing.generate(default_secret_path(), lambda: "sesame").file.unlink()
    signing.generate(tmp_path / "minisign.key", None)
    with pytest.raises(BadKey) as refused:
        keys_to_trust([])
    assert refused.value.fix.startswith("give its .pub with --trust")


def test_a_stray_public_key_is_not_the_users_own(archive, tmp_path):
    Signer(tmp_path).secret.unlink()
    with pytest.raises(BadKey, match="no key for the robot to trust"):
        keys_to_trust([])
