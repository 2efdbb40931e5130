"""Small disk images to bake, and a look inside them that does not go through bake's own code."""

import json
import os
import re
import subprocess
from pathlib import Path

from tools.host.programs import require, run

MIB = 1 << 20


def make_image(image, *partitions, label="gpt"):
    """Each partition is a dict: `mib`, `files`, and optionally `kind`, `label` and `options`."""
    starts = [1]
    for partition in partitions:
        starts.append(starts[-1] + partition["mib"])
    image.write_bytes(b"")
    os.truncate(image, (starts[-1] + 1) * MIB)
    rows = [
        f"start={start}MiB, size={each['mib']}MiB"
        + (f", name=part{number}" if label == "gpt" else "")
        for number, (start, each) in enumerate(zip(starts, partitions, strict=False), 1)
    ]
    sfdisk(image, stdin="\n".join([f"label: {label}", *rows, ""]))
    for start, partition in zip(starts, partitions, strict=False):
        format_at(image, start, **partition)
    return image


def format_at(image, start_mib, mib, files=None, kind="ext4", label="", options=()):
    tree = write_tree(image.with_name(f"{image.name}-{start_mib}"), files or {})
    if kind == "ext4":
        offset = f"offset={start_mib * MIB},nodiscard"
        mke2fs = (require("mke2fs", "e2fsprogs"), "-qF", "-t", kind, "-L", label, "-E", offset)
        run(require("fakeroot"), *mke2fs, *options, "-d", tree, image, f"{mib}M")
    elif kind == "vfat":
        device = ("-i", f"{image}@@{start_mib * MIB}")
        run(require("mformat", "mtools"), *device, "-T", str(mib * 2048), "-v", label, "::")
        run("mcopy", *device, "-s", *tree.iterdir(), "::")


def write_tree(folder, files):
    """Text or bytes make a file, a Path makes a link, and None makes a folder."""
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def sfdisk(image, *options, stdin=""):
    program = require("sfdisk", "fdisk")
    return run(program, "--no-reread", "--no-tell-kernel", *options, image, stdin=stdin)


def table_of(image):
    return json.loads(sfdisk(image, "--json"))["partitiontable"]


class Inside:
    """One ext4 partition of an image."""

    def __init__(self, image, number=1):
        entry = next(p for p in table_of(image)["partitions"] if p["node"] == f"{image}{number}")
        self.device = f"{image}?offset={entry['start'] * 512}"

    def debugfs(self, *commands):
        program = require("debugfs", "e2fsprogs")
        return run(program, "-w", "-f", "-", self.device, stdin="\n".join(commands))

    def exists(self, path):
        return "Inode:" in self._stat(path)

    def text(self, path):
        assert self.exists(path), path
        return self.debugfs(f"cat {_quoted(path)}").partition("\n")[2]

    def link(self, path):
        return re.search(r'Fast link dest: "(.*)"', self._stat(path))[1]

    def access(self, path):
        """Like `0600 1000:1000`."""
        found = re.search(r"Mode: +0?(\d{4}).*User: +(\d+) +Group: +(\d+)", self._stat(path), re.S)
        return "{} {}:{}".format(*found.groups())

    def replace(self, path, file):
        self.debugfs(f"cd {Path(path).parent}", f"rm {path}", f"write {file} {Path(path).name}")

    def is_sound(self):
        e2fsck = [require("e2fsck", "e2fsprogs"), "-fn", self.device]
        return subprocess.run(e2fsck, capture_output=True).returncode == 0

    def _stat(self, path):
        return self.debugfs(f"stat {_quoted(path)}")


def _quoted(path):
    return '"{}"'.format(path.replace('"', '""'))
