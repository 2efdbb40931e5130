"""Reads recordings from files, folders and reports' archives, within a bound on memory."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from msgspec import Struct, field

from duckboard.errors import Fault
from duckboard.files import MIB, read_regular
from duckboard.recording.file import (
    EARLY_WALK,
    KEPT_WALKS,
    LATEST_WALK,
    MAX_UNPACKED_BYTES,
    Recording,
    number_of,
    parse_recording,
)
from duckboard.robot import CONTROL_HZ

MOST_ARRAY_BYTES = 96 * MIB  # a full recordings folder unpacks to about 70
_FASTEST_HZ = 200  # the twin's own step; a faster loop costs a replay for each of its ticks
_NEWEST = 4
_MOST_MEMBERS = 200  # a report has about 20
_GZIP, _TAR, _TAR_AT = b"\x1f\x8b", b"ustar", 257


class SourceFault(Fault):
    code = "fit.source"


class RateFault(Fault):
    code = "fit.rate"


class Named(Struct, frozen=True, eq=False):
    name: str
    recording: Recording

    @property
    def is_early(self) -> bool:
        return bool(self.recording.header["reason"] == Path(EARLY_WALK).stem)


class Gathered(Struct):
    recordings: list[Named] = field(default_factory=list)
    """The newest first."""
    notes: list[str] = field(default_factory=list)
    picked: bool = False
    """A person named each of them, so all are wanted."""

    def add(self, name: str, content: bytes, path: Path) -> None:
        read = parse_recording(content, path)
        if (hz := read.header["hz"]) > _FASTEST_HZ:
            raise RateFault(
                f"was recorded at {hz} Hz, which is too fast to fit",
                expected=f"at most {_FASTEST_HZ} Hz",
                found=f"{hz} Hz",
                fix=f"set control.hz to {CONTROL_HZ}, and record another walk",
                path=path,
            )
        self.recordings.append(Named(name, Recording(read.header, read.ticks, {})))
        arrays = (array for each in self.recordings for array in each.recording.ticks.values())
        if sum(array.nbytes for array in arrays) > MOST_ARRAY_BYTES:
            raise SourceFault(
                "is one recording too many",
                expected=f"recordings that unpack to at most {MOST_ARRAY_BYTES // MIB} MiB in all",
                found="more",
                fix="give a few recordings: a minute of walking is plenty",
                path=path,
            )

    def add_if_sound(self, content: bytes, path: Path) -> None:
        """One damaged file among a robot's own must not cost the others."""
        try:
            self.add(path.name, content, path)
        except SourceFault:
            raise
        except Fault as fault:
            self.notes.append(f"left out {path.name}: it {fault.message}")

    def order_by_number(self) -> None:
        """For the files of one robot, whose clock is often wrong."""

        def place(each: Named) -> tuple[int, bool]:
            if (number := number_of(each.name)) is not None:
                return number, False
            follows = each.recording.header.get("follows")
            return (follows if isinstance(follows, int) and not each.is_early else -1), True

        self.recordings.sort(key=place, reverse=True)


def read_files(paths: Iterable[Path]) -> Gathered:
    """Each is a recording, a report's archive, or a folder of recordings such as a report's."""
    gathered, bundles, files = Gathered(), 0, 0
    for path in dict.fromkeys(paths):
        content = b"" if path.is_dir() else read_regular(path, MAX_UNPACKED_BYTES)
        if path.is_dir():
            inner = path / "recordings"
            add_folder(gathered, inner if inner.is_dir() else path)
        elif content.startswith(_GZIP) or content.startswith(_TAR, _TAR_AT):
            add_archive(gathered, content, path)
        else:
            gathered.add(str(path), content, path)
            files += 1
            continue
        bundles += 1
        if not gathered.recordings:
            raise no_recordings(path, gathered)
    if (bundles, files) == (1, 0):
        gathered.order_by_number()
    else:
        gathered.picked = not bundles
        gathered.recordings.sort(key=lambda each: each.recording.header["wall_time"], reverse=True)
    return gathered


def worth_reading(names: Collection[str], kept: Iterable[str]) -> list[str]:
    """Of a folder's files. Each `fit` and `report` adds one, which must not push a fall out."""
    numbered = sorted((number, name) for name in names if (number := number_of(name)) is not None)
    in_order = [name for _, name in numbered]
    falls = [name for name in in_order if name.endswith("-fall.npz")]
    wanted = dict.fromkeys([*falls[-1:], *in_order[-_NEWEST:], *kept])
    return [name for name in wanted if name in names]


def add_folder(gathered: Gathered, folder: Path, kept: Iterable[str] = KEPT_WALKS) -> None:
    for name in worth_reading({path.name for path in folder.glob("*.npz") if path.is_file()}, kept):
        gathered.add_if_sound(read_regular(folder / name, MAX_UNPACKED_BYTES), folder / name)


def add_archive(gathered: Gathered, content: bytes, path: Path) -> None:
    try:
        for name, recording in _members(content):
            gathered.add_if_sound(recording, path / name)
    except (
        OSError,
        EOFError,
        ValueError,
        OverflowError,
        RecursionError,
        tarfile.TarError,
        zlib.error,
    ) as error:
        found = str(error)[:200] if isinstance(error, _TooLarge) else "it is cut off or damaged"
        raise SourceFault(
            f"is not a report that can be read: {found}",
            expected="the .tar.gz that `duckboard report` writes",
            found=found,
            fix="copy it again, or make a new one with `duckboard report --out report.tar.gz`",
            path=path,
        ) from None


def no_recordings(path: Path, gathered: Gathered) -> SourceFault:
    return SourceFault(
        "holds no recording that can be read",
        expected=f"recordings such as 000001-requested.npz or {LATEST_WALK}",
        found="; ".join(gathered.notes) or "none",
        fix="walk the robot for half a minute under duckboard's agent, since robotd records "
        "nothing; then run `duckboard fit` on it, or make a new report",
        path=path,
    )


class _TooLarge(ValueError):
    pass


def _members(content: bytes) -> Iterator[tuple[str, bytes]]:
    """Nothing is written to the disk, so no member's name or link can lead anywhere."""
    if content.startswith(_GZIP):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_UNPACKED_BYTES + 1)
    if len(content) > MAX_UNPACKED_BYTES:
        raise _TooLarge(f"it unpacks to over {MAX_UNPACKED_BYTES // MIB} MiB")
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for count, member in enumerate(archive):
            if count >= _MOST_MEMBERS:
                raise _TooLarge(f"it has over {_MOST_MEMBERS} files")
            name = PurePosixPath(member.name).name
            wanted = name in KEPT_WALKS or number_of(name) is not None
            if wanted and member.isreg() and not member.issparse():
                yield name, content[member.offset_data : member.offset_data + member.size]
