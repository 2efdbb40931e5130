"""Debian's ARM64 kernel, and the smallest initrd that finds the disk."""

import lzma
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.host import debian
from tools.host.cache import cached
from tools.host.programs import require, run

# The cloud flavour has few drivers to probe, and ext4 and the virtio console are built in.
_PACKAGES = ("linux-image-cloud-arm64", "busybox-static")
_INIT = """\
#!/busybox sh
/busybox mount -t devtmpfs dev /dev
/busybox insmod /virtio_blk.ko
/busybox mount -t ext4 -o ro /dev/vda1 /disk
/busybox mount -o move /dev /disk/dev
exec /busybox switch_root /disk /sbin/init
"""


def boot_files() -> Path:
    """A folder with `kernel` and `initrd`."""
    packages = [
        package
        for package in debian.download(_PACKAGES, "arm64", dependencies=True)
        if package.name.startswith(("linux-image-", "busybox-static"))
    ]

    def build(folder: Path) -> None:
        with TemporaryDirectory(dir=folder) as scratch:
            unpacked, initrd = Path(scratch, "unpacked"), Path(scratch, "initrd")
            debian.extract(packages, unpacked)
            next(unpacked.glob("boot/vmlinuz-*")).rename(folder / "kernel")
            for name in ("dev", "disk"):
                (initrd / name).mkdir(parents=True)
            shutil.copy(unpacked / "usr/bin/busybox", initrd)
            driver = next(unpacked.glob("usr/lib/modules/*/kernel/drivers/block/virtio_blk.ko.xz"))
            (initrd / "virtio_blk.ko").write_bytes(lzma.decompress(driver.read_bytes()))
            (initrd / "init").write_text(_INIT)
            (initrd / "init").chmod(0o755)
            run(
                *(require("cpio"), "--create", "--format=newc", "--owner=0:0"),
                *("-O", folder / "initrd"),
                cwd=initrd,
                stdin="".join(f"{path.name}\n" for path in initrd.iterdir()),
            )

    return cached("guest-kernel", [_INIT, *(package.sha256 for package in packages)], build)
