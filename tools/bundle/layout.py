"""What a bundle holds, and where."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

MACHINES = {"arm64": "aarch64", "amd64": "x86_64"}
PYTHON = "3.13"
STDLIB = f"lib/python{PYTHON}"
PACKAGES = "lib/python3/dist-packages"  # where Debian's Python looks


class Component(TypedDict):
    name: str
    version: str
    sha256: str  # of the .deb or .whl that it came from
    licence: str  # the path of its text in the bundle


def write_licence(tree: Path, name: str, texts: Iterable[bytes]) -> str:
    relative = f"licences/{name}.txt"
    (tree / "licences").mkdir(exist_ok=True)
    (tree / relative).write_bytes(b"\n\n".join(texts))
    return relative


def remove(folder: Path, patterns: Iterable[str]) -> None:
    for pattern in patterns:
        for path in list(folder.glob(pattern)):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
