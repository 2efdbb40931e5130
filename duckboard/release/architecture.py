"""Which processor a robot or a card has, and whether this machine can run a release."""

import platform
import sys
from pathlib import Path

from duckboard.release.contents import Kind, contents_if_any
from duckboard.release.errors import WrongArchitecture
from duckboard.release.machine import Machine
from duckboard.release.payload import Payload

_NAMES = {"aarch64": "arm64", "x86_64": "amd64"}
_ELF_MACHINES = {b"\xb7\0": "arm64", b"\x3e\0": "amd64"}


def runs_here(release: Path) -> bool:
    contents = contents_if_any(Kind.RELEASE, release)
    ours = _NAMES.get(platform.machine(), platform.machine())
    return sys.platform == "linux" and (contents is None or contents.arch == ours)


def require_architecture(machine: Machine, payload: Payload) -> None:
    """A folder that shows no processor of its own takes any bundle."""
    if found := platform.machine() if machine.root.folder is None else _of_card(machine):
        require_built_for(found, payload)


def require_built_for(processor: str, payload: Payload) -> None:
    arch = _NAMES.get(processor, processor)
    if payload.contents.kind is Kind.RELEASE and payload.contents.arch != arch:
        raise WrongArchitecture(
            f"is built for {payload.contents.arch}, and this robot is {arch}",
            expected=arch,
            found=str(payload.contents.arch),
            fix=f"use the bundle whose name ends in -{arch}.tar.gz",
            path=payload.source,
        )


def _of_card(machine: Machine) -> str | None:
    if (shell := machine.root.locate(Path("/bin/sh"))).is_file():
        with shell.open("rb") as file:
            if found := _ELF_MACHINES.get(file.read(20)[18:]):
                return found
    store = machine.store(Kind.RELEASE)
    return release.arch if (release := store.contents(store.current)) else None
