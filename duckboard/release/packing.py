"""Writes a policy set as an archive whose bytes depend on its files alone."""

import gzip
import io
import tarfile
from pathlib import Path

from duckboard.config.settings import PolicySettings
from duckboard.files import write_atomically
from duckboard.release.policy_sets import require_a_used_file, staged_set
from duckboard.release.validation import gate_every_file

# 2026-01-01. Not zero, which makes GNU tar warn of an implausible time.
_MODIFIED = 1_767_225_600


def pack(folder: Path, version: str, out: Path, policy: PolicySettings) -> tuple[Path, list[str]]:
    """Returns the archive, and the names in it."""
    files = gate_every_file(folder)
    require_a_used_file(folder, files, policy)
    content = io.BytesIO()
    with (
        staged_set(folder, files, version) as staged,
        tarfile.open(fileobj=content, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):
        found = (path for path in staged.rglob("*") if path.is_file())
        names = sorted(path.relative_to(staged).as_posix() for path in found)
        for name in names:
            member = tarfile.TarInfo(f"{staged.name}/{name}")
            member.size, member.mtime = (staged / name).stat().st_size, _MODIFIED
            with (staged / name).open("rb") as file:
                tar.addfile(member, file)
    archive = out / f"{staged.name}.tar.gz"
    write_atomically(archive, gzip.compress(content.getvalue(), mtime=0))
    return archive, names
