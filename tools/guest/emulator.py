"""QEMU's system emulator. Debian 12's has no Cortex-A55, so this is Debian 13's, uninstalled."""

from pathlib import Path

from tools.host import debian
from tools.host.cache import cached


def system_emulator() -> list[str]:
    """The command that starts it, on its own loader and libraries rather than this machine's."""
    packages = debian.download(["qemu-system-arm"], debian.host_arch(), dependencies=True)
    folder = cached(
        "qemu-system",
        [package.sha256 for package in packages],
        lambda folder: debian.extract(packages, folder),
    )
    loader: Path = next(folder.glob("usr/lib/*-linux-gnu/ld-linux-*.so.*"))
    return [
        *("env", f"QEMU_MODULE_DIR={loader.parent / 'qemu'}"),
        *(str(loader), "--library-path", str(loader.parent)),
        *(str(folder / "usr/bin/qemu-system-aarch64"), "-L", str(folder / "usr/share/qemu")),
    ]
