"""Bakes small images. The slots are judged by this checkout's real `check`, with no emulator."""

import tomllib
from pathlib import Path

import pytest

from duckboard.bake import recipe as baking
from duckboard.bake.programs import DISK_PROGRAMS
from tests.support.commands import DUCKBOARD
from tests.support.images import make_image
from tests.support.releases import stand_in_bundle
from tools.guest.practice import write_synthetic_set
from tools.host.programs import require

UNITS = "/etc/systemd/system"
STATE = "/var/lib/robot/duckboard"
ARMBIAN_ENV = "verbosity=1\nconsole=both\noverlay_prefix=rk35xx\noverlays=i2c3\n"
ARMBIAN = {
    "lib": Path("usr/lib"),
    "usr/lib/systemd/system/robotd.service": "[Service]\nExecStart=/bin/robotd\n",
    "etc/systemd/system/multi-user.target.wants/robotd.service": Path(
        "/usr/lib/systemd/system/robotd.service"
    ),
    "etc/armbian-release": "BOARD=radxa-zero3\n",
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nduck:x:1000:1001::/home/duck:/bin/sh\n",
    "etc/group": "root:x:0:\nrobot:x:990:\n",
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
    "boot/armbianEnv.txt": ARMBIAN_ENV,
    "boot/dtb": Path("dtb-6.1"),
    "boot/dtb-6.1/rockchip/overlay/rk3568-uart2-m0.dtbo": "",
    "var/lib": None,
}


def armbian(changes=None, *, without=(), mib=48, **more):
    """A root partition, for `make_image`."""
    files = {name: content for name, content in ARMBIAN.items() if not name.startswith(without)}
    return {"mib": mib, "files": files | (changes or {}), **more}


def upper_config(inside):
    return tomllib.loads(inside.text("/var/lib/robot/robotd.toml"))


class NoEmulation:
    cpu = "workstation"

    def duckboard(self, _bundle):
        return list(DUCKBOARD)


class Oven:
    def __init__(self, folder):
        for program, package in DISK_PROGRAMS.items():
            require(program, package)
        self.folder = folder
        self.out = folder / "out" / "duck.img"
        self.bundle = stand_in_bundle(folder, "1.0.0", arch="arm64")
        self.policies = write_synthetic_set(folder / "set")

    def image(self, *partitions, label="gpt"):
        return make_image(self.folder / "vendor.img", *partitions or [armbian()], label=label)

    def config(self, content):
        path = self.folder / "robotd.toml"
        path.write_bytes(content.encode())
        return path

    def bake(self, image=None, *, replace=False, **options):
        defaults = {"board": "zero3", "policies": self.policies, "body": "fake", "spare_mib": 0}
        recipe = baking.Recipe(image or self.image(), self.bundle, **defaults | options)
        before = recipe.image.read_bytes()
        try:
            return baking.bake(recipe, self.out, NoEmulation(), print, replace=replace)
        finally:
            assert recipe.image.read_bytes() == before

    def refusal(self, kind, image=None, **options):
        """The fault's words, having seen that nothing was left behind."""
        with pytest.raises(kind) as raised:
            self.bake(image, **options)
        assert list(self.out.parent.glob("*")) == []
        return f"{raised.value} | {raised.value.found} | {raised.value.fix}"
