"""What a bundle or a policy set says that it holds: its `bundle.json` or `set.json`."""

import hashlib
import json
import re
from enum import StrEnum
from pathlib import Path

from msgspec import Struct
from packaging.version import Version

from duckboard.errors import Fault
from duckboard.files import MIB, read_regular
from duckboard.release.errors import BadArchive

FORMAT = 1
MAX_INDEX_BYTES = 8 * MIB


class Kind(StrEnum):
    RELEASE = "release"
    POLICIES = "policies"

    @property
    def index_name(self) -> str:
        return "bundle.json" if self is Kind.RELEASE else "set.json"

    @property
    def noun(self) -> str:
        return "release" if self is Kind.RELEASE else "policy set"


class Contents(Struct, frozen=True):
    kind: Kind
    version: str
    arch: str | None
    files: dict[str, str]
    digest: str

    def damage(self, folder: Path) -> str | None:
        """The first file in `folder` that is not as listed."""
        for name, digest in {**self.files, self.kind.index_name: self.digest}.items():
            if not (folder / name).is_file():
                return f"{name} is missing"
            if file_digest(folder / name) != digest:
                return f"{name} has changed"
        return None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_version(text: str) -> bool:
    """A version names a folder and is compared with others."""
    try:
        Version(text)
    except ValueError:
        return False
    return bool(re.fullmatch(r"[0-9][0-9A-Za-z.+-]{0,63}", text))


def stays_inside(name: str) -> bool:
    return not name.startswith("/") and ".." not in name.split("/") and "\0" not in name


def parse_contents(kind: Kind, index: bytes, path: Path) -> Contents:
    try:
        fields = json.loads(index.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        problem = f"no JSON ({error})"
    else:
        match fields:
            case {"format": int(number)} if number != FORMAT:
                problem = f"format {number}"
            case {"version": str(version)} if not is_version(version):
                problem = f"the version {version[:80]!r}"
            case {"files": dict(files)} if not all(map(stays_inside, files)):
                problem = "a file outside its folder"
            case {"format": int(), "version": str(version), "files": dict(files)}:
                digest = hashlib.sha256(index).hexdigest()
                return Contents(kind, version, fields.get("arch"), files, digest)
            case _:
                problem = "a missing or mistyped field"
    raise BadArchive(
        f"its {kind.index_name} has {problem}",
        expected=f"format {FORMAT}, a version such as 1.2.0, and a list of files",
        found=problem,
        fix="build it again; for a newer format, install a release that knows it first",
        path=path,
    )


def read_contents(kind: Kind, folder: Path) -> Contents:
    return parse_contents(kind, read_regular(folder / kind.index_name, MAX_INDEX_BYTES), folder)


def contents_if_any(kind: Kind, folder: Path) -> Contents | None:
    try:
        return read_contents(kind, folder)
    except Fault:
        return None


def set_index(version: str, files: dict[str, str]) -> bytes:
    fields = {"format": FORMAT, "version": version, "files": files}
    return json.dumps(fields, indent=2, sort_keys=True).encode() + b"\n"
