"""Builds a bundle from two layers: a slow base that rarely changes, and duckboard itself."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import duckboard
from duckboard.release.contents import FORMAT, file_digest
from tools.bundle import archive, project, userland, wheels
from tools.bundle.recent import cached_recent
from tools.bundle.unpack import unpack
from tools.host.programs import progress


def cached_bundle(arch: str, version: str = duckboard.__version__) -> Path:
    """The archive of this checkout as it is now, stamped with `version`. Copy it to change it."""
    top = f"duckboard-{version}-{arch}"
    base = _base(arch)
    files = project.project_files(version)
    revision = project.revision()

    def pack(folder: Path) -> None:
        tail = _compressed_base(base, arch, top)
        progress(f"packing {top}")
        below = json.loads((base / "contents.json").read_text())
        with TemporaryDirectory(dir=folder) as scratch:
            tree = Path(scratch)
            project.write_project(tree, files)
            userland.compile_bytecode(tree)
            digests, size = _survey(tree)
            every_file = dict(sorted({**below["files"], **digests}.items()))
            description = {
                "format": FORMAT,
                "version": version,
                "arch": arch,
                "revision": revision,
                "unpacked_bytes": below["bytes"] + size,
                "components": below["components"],
                "files": every_file,
            }
            (tree / "bundle.json").write_text(json.dumps(description, indent=1) + "\n")
            # bundle.json is the first file, so that a reader can judge the rest before unpacking.
            head = chain(
                archive.folder_records([top]),
                archive.file_records(top, tree, ["bundle.json"]),
                archive.folder_records(f"{top}/{name}" for name in _folders(every_file)),
                archive.file_records(top, tree, digests),
            )
            archive.write_archive(folder / f"{top}.tar.gz", head, tail)

    inputs = [base.name, top, revision, _recipe("project"), repr(files)]
    return cached_recent(f"bundle-{arch}", inputs, pack) / f"{top}.tar.gz"


def unpacked_bundle(arch: str, version: str = duckboard.__version__) -> Path:
    """The same, as a folder. It is shared: read and run it, but never write to it."""
    return unpack(cached_bundle(arch, version))


def _base(arch: str) -> Path:
    def fill(folder: Path) -> None:
        tree = folder / "tree"
        tree.mkdir()
        components = userland.add_userland(tree, arch) + wheels.add_wheels(tree, arch)
        progress(f"compiling bytecode ({arch})")
        userland.compile_bytecode(tree)
        digests, size = _survey(tree)
        contents = {"components": components, "files": digests, "bytes": size}
        (folder / "contents.json").write_text(json.dumps(contents))

    inputs = [
        *(package.sha256 for package in userland.packages(arch)),
        wheels.REQUIREMENTS.read_text(),
        _recipe("archive", "build", "layout", "userland", "wheels"),
    ]
    return cached_recent(f"bundle-base-{arch}", inputs, fill)


def _compressed_base(base: Path, arch: str, top: str) -> Path:
    def fill(folder: Path) -> None:
        progress(f"compressing Python and the wheels ({arch})")
        names = json.loads((base / "contents.json").read_text())["files"]
        archive.write_tail(folder / "tail", archive.file_records(top, base / "tree", names))

    return cached_recent(f"bundle-tail-{arch}", [base.name, top], fill) / "tail"


def _recipe(*modules: str) -> str:
    """The code that makes a layer is one of its inputs."""
    return "".join(Path(__file__).with_name(f"{module}.py").read_text() for module in modules)


def _survey(tree: Path) -> tuple[dict[str, str], int]:
    """Each file's digest, sorted by name, and their total size."""
    files = sorted(path for path in tree.rglob("*") if path.is_file())
    digests = {str(path.relative_to(tree)): file_digest(path) for path in files}
    return digests, sum(path.stat().st_size for path in files)


def _folders(names: Iterable[str]) -> list[str]:
    return sorted({str(parent) for name in names for parent in PurePosixPath(name).parents} - {"."})
