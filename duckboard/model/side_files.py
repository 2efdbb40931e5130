"""Weights kept beside a model, as torch's `NAME.onnx.data`."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath

from duckboard.files import MIB, MissingFile, OversizedFile, UnreadableFile, read_regular
from duckboard.model.errors import OversizedPolicy, SideFileFault
from duckboard.model.file_types import identify
from duckboard.model.header import read_header
from duckboard.model.protobuf import Malformed, TooComplex
from duckboard.paths import LIVE, Root

MAX_MODEL_BYTES = 64 * MIB  # with its side files
_ONE_FILE = "export one file, as with torch.onnx.export(..., external_data=False)"


class SideFiles:
    """Reads each side file of one model once, and only from inside the model's folder."""

    def __init__(self, model: Path, model_bytes: int, root: Root) -> None:
        self.contents: dict[str, bytes] = {}
        self._model = model
        self._root = root
        self._ends: dict[str, int] = {}
        self._room_for_files = self._room_for_tensors = MAX_MODEL_BYTES - model_bytes

    def fetch(self, place: Mapping[str, str]) -> memoryview:
        name = self.plain_name(place.get("location", ""))
        if name not in self.contents:
            self.contents[name] = self._read(name)
        content = self.contents[name]
        offset = self._count(place, "offset", default=0)
        length = self._count(place, "length", default=max(len(content) - offset, 0))
        self._ends[name] = max(self._ends.get(name, 0), offset + length)
        weights = memoryview(content)[offset : offset + length]
        self._room_for_tensors -= len(weights)  # tensors may overlap, and so outgrow their file
        if self._room_for_tensors < 0:
            raise self._oversized(f"tensors that reuse the bytes of {name}")
        return weights

    def check_lengths(self) -> None:
        """Another model's side file would load silently, and give wild actions."""
        for name, content in self.contents.items():
            size, end = len(content), self._ends[name]
            if size != end:
                identity = identify(content) if size < 1024 else None
                cause = "cut off, or another model's" if size < end else "another model's"
                raise SideFileFault(
                    f"side file {name} is {size:,} bytes, expected {end:,}: "
                    f"it is {identity.what if identity else cause}",
                    expected=f"{end:,} bytes, where the model's last tensor ends",
                    found=f"{size:,} bytes",
                    fix=identity.fix if identity else "copy both files from the same export",
                    path=self._model,
                )

    def plain_name(self, location: str) -> str:
        either_system = PureWindowsPath(location)  # which reads both kinds of slash
        if not either_system.parts or either_system.anchor or ".." in either_system.parts:
            raise self._outside(location, repr(location[:200]))
        if "\0" in location:
            raise self._outside(location, "a name with a NUL character")
        return str(PurePosixPath(location))

    def _read(self, name: str) -> bytes:
        file = self._real(self._model.parent / name)
        # A download cache links both the model and its side file into one other folder.
        folders = (self._real(self._model.parent), self._real(self._model).parent)
        if not any(map(file.is_relative_to, folders)):
            raise self._outside(name, f"a link to {file}")
        try:
            content = read_regular(file, self._room_for_files)
        except OversizedFile as fault:
            raise self._oversized(f"{name} alone is {fault.found}") from None
        except UnreadableFile as fault:
            missing = isinstance(fault, MissingFile)
            unread = SideFileFault(
                f"its weights are in the side file {name}, "
                f"which {'is missing' if missing else fault.message}",
                expected=f"{name} in the model's folder",
                found=fault.found,
                fix=f"copy it there under that name, or {_ONE_FILE}" if missing else fault.fix,
                path=self._model,
            )
            unread.denied = fault.denied
            raise unread from None
        self._room_for_files -= len(content)
        return content

    def _real(self, path: Path) -> Path:
        return Path(os.path.realpath(self._root.locate(path)))

    def _count(self, place: Mapping[str, str], key: str, default: int) -> int:
        if key not in place:
            return default
        if not re.fullmatch(r"[0-9]{1,19}", place[key]):
            raise SideFileFault(
                f"a tensor's {key} in its side file is not a count of bytes",
                expected="a whole number",
                found=repr(place[key][:60]),
                fix=_ONE_FILE,
                path=self._model,
            )
        return int(place[key])

    def _outside(self, name: str, found: str) -> SideFileFault:
        return SideFileFault(
            f"side file {name[:200]!r} is not inside the model's folder",
            expected="a file inside the model's folder",
            found=found,
            fix=f"keep the weights beside the model, or {_ONE_FILE}",
            path=self._model,
        )

    def _oversized(self, found: str) -> OversizedPolicy:
        return OversizedPolicy(
            f"is over the limit of {MAX_MODEL_BYTES // MIB} MiB with its side files",
            expected=f"at most {MAX_MODEL_BYTES:,} bytes in all",
            found=found,
            fix="check that this is the right file: a walking policy is about 1 MB",
            path=self._model,
        )


def side_file_names(content: bytes, model: Path) -> list[str]:
    """The side files that a model asks for, each inside its folder. None is read."""
    side_files = SideFiles(model, len(content), LIVE)
    names = set()

    def note(place: Mapping[str, str]) -> memoryview:
        names.add(side_files.plain_name(place.get("location", "")))
        return memoryview(b"")

    with contextlib.suppress(Malformed, TooComplex):  # the gate says what it is instead
        read_header(content, note)
    return sorted(names)
