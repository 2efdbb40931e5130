"""The archive: what it holds, and that the same inputs give the same bytes."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from packaging.version import Version

from duckboard import __version__
from tests.support.commands import CHECKOUT, tools
from tools.bundle.build import cached_bundle, unpacked_bundle
from tools.bundle.recent import cached_recent
from tools.host import cache
from tools.host.programs import require, run

each_arch = pytest.mark.parametrize("arch", ["arm64", "amd64"])


def description(folder):
    return json.loads((folder / "bundle.json").read_text())


def files_in(folder):
    return {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}


def pins(name):
    text = (CHECKOUT / "requirements" / f"{name}.txt").read_text()
    return set(re.findall(r"(?m)^([\w-]+)==(\S+)", text))


@each_arch
def test_the_command_writes_one_archive_within_the_size_limits(arch, tmp_path):
    done = tools("bundle", "--arch", arch, "--out", tmp_path / "new folder")

    (archive,) = (tmp_path / "new folder").iterdir()
    assert done.stdout == f"{archive}\n"
    assert archive.name == f"duckboard-{__version__}-{arch}.tar.gz"
    assert archive.stat().st_size <= 60_000_000
    assert description(unpacked_bundle(arch))["unpacked_bytes"] <= 185_000_000


@each_arch
def test_the_description_accounts_for_every_file_and_component(arch):
    folder = unpacked_bundle(arch)
    described, files = description(folder), files_in(folder)
    del files["bundle.json"]

    assert (described["format"], described["version"], described["arch"]) == (1, __version__, arch)
    assert described["unpacked_bytes"] == sum(path.stat().st_size for path in files.values())
    assert described["files"] == {
        name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()
    }
    components = {each["name"].replace("_", "-"): each for each in described["components"]}
    assert {
        "libc6",
        "libsodium23",
        "minisign",
        "mujoco-core",
        "python3.13-minimal",
    } < components.keys()
    assert Version(components["onnxruntime"]["version"]) >= Version("1.31")
    for name, version in pins("bundle"):
        assert components[name]["version"] == version
        assert components[name]["sha256"] in (CHECKOUT / "requirements/bundle.txt").read_text()
    for name, component in components.items():
        assert re.search(rb"(?i)licen[sc]e|copyright", files[component["licence"]].read_bytes()), (
            name
        )


def test_the_bundle_pins_the_versions_that_the_other_tests_ran_on():
    assert pins("bundle") <= pins("dev")
    left_out = {name for name, _ in pins("runtime")} - {name for name, _ in pins("bundle")}
    # The build's back end, and what only a laptop needs, to sign.
    assert left_out == {"flit-core", "pynacl", "cffi", "pycparser"}


def test_the_archive_is_one_folder_of_plain_files_that_a_stream_can_read():
    with tarfile.open(cached_bundle("arm64"), "r|gz") as archive:
        entries = list(archive)

    top = f"duckboard-{__version__}-arm64"
    assert [entry.name for entry in entries[:2]] == [top, f"{top}/bundle.json"]
    assert {entry.name.split("/")[0] for entry in entries} == {top}
    assert {(entry.type, entry.mode, entry.uid, entry.gid) for entry in entries} == {
        (tarfile.DIRTYPE, 0o755, 0, 0),
        (tarfile.REGTYPE, 0o755, 0, 0),
        (tarfile.REGTYPE, 0o644, 0, 0),
    }
    assert sum(entry.isfile() for entry in entries) == len(files_in(unpacked_bundle("arm64")))


def test_busybox_unpacks_it_with_its_installer(tmp_path):
    run(require("busybox"), "tar", "-xzf", cached_bundle("arm64"), "-C", tmp_path)

    (folder,) = tmp_path.iterdir()
    assert files_in(folder).keys() == {"bundle.json", *description(folder)["files"]}
    assert (folder / "install.sh").read_text() == (CHECKOUT / "deploy/install.sh").read_text()
    assert (folder / "deploy/duckboard.service").is_file()
    assert [*folder.glob("**/duckboard/bake"), *folder.glob("**/duckboard/playbooks")] == []


def test_every_module_has_bytecode_that_needs_no_clock():
    unchecked_hash = (1).to_bytes(4, "little")
    sources = list(unpacked_bundle("arm64").glob("lib/**/*.py"))

    assert len(sources) > 500
    for source in sources:
        bytecode = source.parent / "__pycache__" / f"{source.stem}.cpython-313.pyc"
        assert bytecode.read_bytes()[4:8] == unchecked_hash


@pytest.mark.release
def test_another_checkout_with_a_cold_cache_builds_the_same_bytes(tmp_path):
    cached_bundle("arm64")
    cold = tmp_path / "cache"
    cold.mkdir()
    for download in (*cache.CACHE.glob("debian-*"), *cache.CACHE.glob("bundle-wheels-*")):
        if download.suffix != ".lock":
            (cold / download.name).symlink_to(download)
    first, second = tmp_path / "first", tmp_path / "the second one"
    for part in ("deploy", "duckboard", "requirements", "tools"):
        shutil.copytree(CHECKOUT / part, first / part)
    shutil.copytree(first, second, copy_function=shutil.copyfile)

    def build(checkout, umask, **env):
        command = [sys.executable, "-m", "tools", "bundle"]
        subprocess.run(command, cwd=checkout, umask=umask, env={**os.environ, **env}, check=True)
        return hashlib.sha256(next(checkout.glob("dist/*")).read_bytes()).hexdigest()

    warm_digest = build(first, 0o022, DUCKBOARD_CACHE=str(cache.CACHE))
    assert build(second, 0o077, DUCKBOARD_CACHE=str(cold), TZ="Asia/Tokyo") == warm_digest
    shutil.rmtree(cold)


def test_no_path_of_the_building_machine_is_inside():
    ours = [bytes(path) for path in (CHECKOUT / "duckboard", cache.CACHE, Path(sys.prefix))]

    for name, path in files_in(unpacked_bundle("arm64")).items():
        content = path.read_bytes()
        assert not [own for own in ours if own in content], name


def test_a_stamped_version_is_in_the_name_the_description_and_the_command():
    folder = unpacked_bundle("amd64", version="9.8.7")

    assert folder.name == "duckboard-9.8.7-amd64"
    assert description(folder)["version"] == "9.8.7"
    assert run(folder / "bin/duckboard", "--version") == "duckboard 9.8.7\n"


def test_a_version_that_is_no_version_is_a_usage_error(tmp_path):
    done = tools("bundle", "--version", "../latest", "--out", tmp_path)

    assert done.returncode == 2
    assert "expected a version such as 1.2.0" in done.stderr


def test_bundles_that_nobody_has_asked_for_lately_leave_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE", tmp_path)

    def ask(source):
        return cached_recent("bundle", [source], lambda folder: (folder / "archive").touch())

    forgotten, wanted = ask("first edit"), ask("second edit")
    for path in tmp_path.iterdir():
        os.utime(path, (time.time() - 86_400,) * 2)
    ask("second edit")
    newest = ask("third edit")

    assert not forgotten.exists()
    assert {path.parent for path in tmp_path.glob("*/archive")} == {wanted, newest}
