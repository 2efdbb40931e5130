"""Bundles, keys and robots' folders, for tests of the installer and of updates."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

from duckboard.release.contents import Kind, read_contents
from tests.support.commands import CHECKOUT
from tools.host.programs import require

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
STATE = "var/lib/robot/duckboard"
ROBOTD_UNIT = "[Service]\nExecStart=/opt/robot/daemon/current/bin/robotd\n"

_STAND_IN = """#!/bin/sh
case $1 in
    check) exec cat "${0%/*}/../check.json" ;;
    *) echo duckboard VERSION ;;
esac
"""


def check_report(verdict="healthy", **errors):
    """What `duckboard check --json` prints when the slots named in `errors` fail."""
    slots = [
        {"slot": slot, "digest": slot, "error": errors.get(slot)} for slot in ("walk", "stand")
    ]
    return {"ok": verdict == "healthy", "verdict": verdict, "slots": slots, "skills": []}


def stand_in_bundle(parent, version, *, arch=ARCH, check=None, files=None):
    """An unpacked bundle of a few kilobytes, whose `check` prints the given report."""
    folder = parent / f"duckboard-{version}-{arch}"
    texts = {
        "bin/duckboard": _STAND_IN.replace("VERSION", version),
        "check.json": json.dumps(check or check_report()),
        **{f"deploy/{u.name}": f"{u.read_text()}# {version}\n" for u in units_in(CHECKOUT)},
        **(files or {}),
    }
    (folder / "bin").mkdir(parents=True)
    (folder / "deploy").mkdir()
    (folder / "bundle.json").write_text(json.dumps({"format": 1, "arch": arch, "files": {}}))
    _change(folder, version, texts)
    return folder


def derived_bundle(bundle, parent, version, files=None):
    """A copy of the unpacked `bundle` under another version, with `files` (name: text) in it."""
    arch = read_contents(Kind.RELEASE, bundle).arch
    folder = parent / f"duckboard-{version}-{arch}"
    shutil.copytree(bundle, folder, symlinks=True)
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    _change(folder, version, files or {})
    return folder


def _change(folder, version, texts):
    index = json.loads((folder / "bundle.json").read_text())
    for name, text in texts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
        index["files"][name] = hashlib.sha256(text.encode()).hexdigest()
    (folder / "bundle.json").write_text(json.dumps(index | {"version": version}))


def units_in(folder):
    return sorted((folder / "deploy").glob("*.service"))


def archive_of(folder, *extra, compresslevel=1):
    """`extra` are further members, as TarInfo."""
    archive = folder.with_name(f"{folder.name}.tar.gz")
    with tarfile.open(
        archive, "w:gz", compresslevel=compresslevel, format=tarfile.GNU_FORMAT
    ) as tar:
        tar.add(folder, folder.name)
        for member in extra:
            tar.addfile(member)
    return archive


class Signer:
    """A fresh key pair with no password, from stock minisign."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.public, self.secret = folder / "minisign.pub", folder / "minisign.key"
        self._minisign("-G", "-W", "-p", self.public, "-s", self.secret)

    def sign(self, archive):
        self._minisign("-S", "-s", self.secret, "-m", archive)
        return archive

    def _minisign(self, *words):
        subprocess.run([require("minisign"), *words], check=True, capture_output=True)


def stock_root(folder):
    """A robot's files as they are before duckboard, with robotd enabled."""
    for name, text in {
        "etc/group": "root:x:0:\nrender:x:999:\n",
        "etc/robot/robotd.toml": "# the vendor's\n",
        "etc/systemd/system/robotd.service": ROBOTD_UNIT,
        "var/lib/robot/robotd.toml": "# the owner's\n",
        "var/lib/robot/policies/mine/policy.onnx": "the owner's",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    wants = folder / "etc/systemd/system/multi-user.target.wants"
    wants.mkdir()
    (wants / "robotd.service").symlink_to("/etc/systemd/system/robotd.service")
    return folder


def tree(folder, *, without=()):
    """Each file's digest and each link's target, to compare before and after."""
    found = {}
    for path in Path(folder).rglob("*"):
        name = str(path.relative_to(folder))
        if name.startswith(without):
            continue
        if path.is_symlink():
            found[name] = os.readlink(path)
        elif path.is_file():
            found[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    return found
