"""A .tar.gz whose bytes depend on its content alone, and whose large half is compressed once.

Deflate streams can be joined at a flush, so the result is one ordinary gzip member. Joined
*members* would be simpler, but a streaming reader such as Python's stops after the first.
"""

import struct
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

# 2026-01-01. Not zero, which makes GNU tar warn of an implausible time.
MODIFIED = 1_767_225_600

_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"  # no name, no time
_RAW = -zlib.MAX_WBITS


def folder_records(names: Iterable[str]) -> Iterator[bytes]:
    for name in names:
        yield _header(name, tarfile.DIRTYPE, 0o755, 0)


def file_records(top: str, tree: Path, names: Iterable[str]) -> Iterator[bytes]:
    # Bytecode repeats its source's names and docstrings, so it compresses best right beside it.
    for name in sorted(names, key=lambda name: name.replace("__pycache__/", "")):
        content = (tree / name).read_bytes()
        mode = 0o755 if (tree / name).stat().st_mode & 0o100 else 0o644
        yield _header(f"{top}/{name}", tarfile.REGTYPE, mode, len(content))
        yield content + bytes(-len(content) % tarfile.BLOCKSIZE)


def write_tail(file: Path, records: Iterable[bytes]) -> None:
    """Compress the last records of an archive."""
    deflate = zlib.compressobj(wbits=_RAW, memLevel=9)
    with file.open("wb") as output:
        output.writelines(map(deflate.compress, records))
        output.write(deflate.compress(bytes(2 * tarfile.BLOCKSIZE)) + deflate.flush())


def write_archive(file: Path, records: Iterable[bytes], tail: Path) -> None:
    head = b"".join(records)
    deflate = zlib.compressobj(wbits=_RAW, memLevel=9)
    inflate = zlib.decompressobj(_RAW)
    checksum, size = zlib.crc32(head), len(head)
    with file.open("wb") as output, tail.open("rb") as compressed:
        output.write(_GZIP_HEADER + deflate.compress(head) + deflate.flush(zlib.Z_FULL_FLUSH))
        while chunk := compressed.read(1 << 20):
            output.write(chunk)
            plain = inflate.decompress(chunk)
            checksum, size = zlib.crc32(plain, checksum), size + len(plain)
        output.write(struct.pack("<II", checksum, size))


def _header(name: str, kind: bytes, mode: int, size: int) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.size, entry.mtime = kind, mode, size, MODIFIED
    return entry.tobuf(tarfile.GNU_FORMAT)
