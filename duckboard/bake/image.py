"""Image files: a private copy to work on, and an output that is whole or absent."""

import hashlib
import lzma
import os
from pathlib import Path
from typing import IO

from duckboard.bake.errors import BadOutput, UnknownImage
from duckboard.bake.programs import program
from duckboard.files import MIB, sync_folder, write_atomically
from duckboard.programs import run

_XZ_MAGIC = b"\xfd7zXZ\0"


def check_output(out: Path, image: Path, *, replace: bool) -> None:
    def refuse(problem: str, fix: str) -> BadOutput:
        expected = "a new file whose name ends in .img or .img.xz"
        return BadOutput(problem, expected=expected, found=problem, fix=fix, path=out)

    if out.exists() and not out.is_file():
        raise refuse("is a folder or a device", "name a file, and flash that with dd or Etcher")
    if not out.name.lower().endswith((".img", ".img.xz")) or not out.name.isprintable():
        raise refuse("is no image's name", "name it like duck.img")
    if out.exists() and image.exists() and out.samefile(image):
        raise refuse("is the input, which bake never changes", "give --out another name")
    if out.exists() and not replace:
        raise refuse("already exists", "give --out another name, or --force to replace it")


def copy_in(image: Path, draft: Path) -> None:
    if not image.is_file():
        found = "a folder or a device" if image.exists() else "nothing at this path"
        raise UnknownImage(
            "is not an image file" if image.exists() else "no such file",
            expected="the vendor's .img or .img.xz",
            found=found,
            fix="give the path of the downloaded image",
            path=image,
        )
    with image.open("rb") as source, draft.open("w+b") as target:
        packed = source.peek().startswith(_XZ_MAGIC)
        try:
            with lzma.open(source) if packed else source as content:
                target.truncate(copy_sparsely(content, target))
        except (lzma.LZMAError, EOFError) as error:
            raise UnknownImage(
                "is damaged or cut short",
                expected="a whole .img.xz",
                found=str(error),
                fix="download it again, and compare the vendor's checksum",
                path=image,
            ) from None


def copy_sparsely(
    source: IO[bytes] | lzma.LZMAFile, target: IO[bytes], limit: int = 1 << 62
) -> int:
    """Write only the pieces that differ, so holes stay holes. The caller sets the file's size."""
    copied, start = 0, target.tell()
    while piece := source.read(min(MIB, limit - copied)):
        target.seek(start + copied)
        if target.read(len(piece)).ljust(len(piece), b"\0") != piece:
            target.seek(start + copied)
            target.write(piece)
        copied += len(piece)
    return copied


def publish(draft: Path, out: Path) -> None:
    """Move `draft` to `out`, which is on the same file system."""
    if out.suffix.lower() == ".xz":
        run(program("xz"), "-1", "--threads=0", draft)
        draft = draft.with_name(f"{draft.name}.xz")
    with draft.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        os.fsync(file.fileno())
    checksum = out.with_name(f"{out.name}.sha256")
    checksum.unlink(missing_ok=True)
    draft.replace(out)
    sync_folder(out.parent)
    write_atomically(checksum, os.fsencode(f"{digest}  {out.name}\n"))
