"""The bundle's share of Debian: Python, minisign and the C libraries under them."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.bundle.layout import MACHINES, PYTHON, STDLIB, Component, remove, write_licence
from tools.host import debian
from tools.host.cache import cached
from tools.host.programs import run

# Each Debian package, with the shared libraries that are taken from it.
_PACKAGES = {
    "base-files": (),  # the licence texts that other packages' copyright files refer to
    "gcc-14-base": (),  # the copyright file of libgcc and libstdc++
    "libbz2-1.0": ("libbz2.so.1.0",),
    "libc6": ("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"),
    "libexpat1": ("libexpat.so.1",),
    "libffi8": ("libffi.so.8",),
    "libgcc-s1": ("libgcc_s.so.1",),
    "liblzma5": ("liblzma.so.5",),
    f"libpython{PYTHON}-minimal": (),
    f"libpython{PYTHON}-stdlib": (),
    "libsodium23": ("libsodium.so.23",),
    "libssl3t64": ("libcrypto.so.3", "libssl.so.3"),
    "libstdc++6": ("libstdc++.so.6",),
    "libuuid1": ("libuuid.so.1",),
    "libzstd1": ("libzstd.so.1",),
    "minisign": (),
    f"python{PYTHON}-minimal": (),
    "zlib1g": ("libz.so.1",),
}

# The rest stays, because Ansible runs its modules on this Python.
_UNUSED_STDLIB = (
    *("curses", "dbm", "pydoc_data", "sqlite3", "test", "turtle.py", "venv"),
    *("doctest.py", "imaplib.py", "mailbox.py", "poplib.py", "unittest", "wsgiref", "xmlrpc"),
    # Old code pages. zipfile's cp437 and Windows' cp125x stay.
    *(f"encodings/{name}*" for name in ("cp[05-9]", "cp1[01]", "euc_", "iso", "koi8", "mac_")),
    *(f"lib-dynload/{name}*" for name in ("_codecs_", "_ctypes_test", "_curses", "_dbm")),
    *(f"lib-dynload/{name}*" for name in ("_sqlite3", "_test", "_xx", "readline", "xx")),
)


def packages(arch: str) -> list[debian.Package]:
    return debian.download(_PACKAGES, arch)


def add_userland(tree: Path, arch: str) -> list[Component]:
    """Copy them into `tree`. Links become files, so that a bundle holds none."""
    with TemporaryDirectory(dir=tree.parent) as scratch:
        debian.extract(packages(arch), Path(scratch))
        usr = Path(scratch, "usr")
        libraries = usr / f"lib/{MACHINES[arch]}-linux-gnu"
        (usr / STDLIB / "sitecustomize.py").unlink()  # a link into the host's /etc
        remove(usr / STDLIB, _UNUSED_STDLIB)
        shutil.copytree(usr / STDLIB, tree / STDLIB)
        shutil.copytree(usr / "share/common-licenses", tree / "licences/common-licenses")

        (tree / "libexec").mkdir()
        shutil.copy(usr / f"bin/python{PYTHON}", tree / "libexec/python")
        shutil.copy(usr / "bin/minisign", tree / "libexec/minisign")
        shutil.copy(next(libraries.glob("ld-linux-*")), tree / "lib/ld.so")
        components = []
        for package in packages(arch):
            for name in _PACKAGES[package.name]:
                shutil.copyfile(libraries / name, tree / "lib" / name)
            text = (usr / "share/doc" / package.name / "copyright").read_bytes()
            licence = write_licence(tree, package.name, [text])
            components.append(
                Component(
                    name=package.name,
                    version=package.version,
                    sha256=package.sha256,
                    licence=licence,
                )
            )
    return components


def compile_bytecode(tree: Path) -> None:
    """Compile with this machine's build of the bundle's Python: bytecode has no architecture.

    The files are never checked against their sources, since the board has no trustworthy clock.
    """
    arch = debian.host_arch()
    digests = [package.sha256 for package in packages(arch)]
    native = cached("native-python", digests, lambda folder: add_userland(folder, arch))
    run(
        *(native / "lib/ld.so", "--library-path", "$ORIGIN/../lib", native / "libexec/python"),
        *("-I", "-B", "-m", "compileall", "-q", "--invalidation-mode", "unchecked-hash"),
        *("-s", tree, tree / "lib"),
    )
