"""The guest's files: Debian 13 with systemd and no Python, as a vendor might ship it.

The packages are only unpacked, since running their scripts under emulation takes minutes. What
those scripts would have made, and the guest needs, is made here.
"""

import shutil
from pathlib import Path

from tools.host import debian

OWN_FILES = Path(__file__).with_name("root")
PACKAGES = (
    *("base-files", "base-passwd", "bash", "busybox-static", "coreutils", "dash", "diffutils"),
    *("findutils", "grep", "gzip", "hostname", "libc-bin", "mount", "ncurses-base", "passwd"),
    *("procps", "sed", "socat", "sudo", "systemd", "systemd-sysv", "tar", "udev", "util-linux"),
)
MACHINE_ID = "0123456789abcdef0123456789abcdef"
OPERATOR_ID = 1000

_GROUPS = ("systemd-journal", "systemd-network", "input", "kvm", "render", "sgx", "clock")
# Every process costs an emulated boot a fraction of a second, so only these stay.
_KEPT = {
    "usr/lib/systemd/system-generators": ("systemd-fstab-generator",),
    "usr/lib/systemd/system/sysinit.target.wants": (
        *("systemd-journald.service", "systemd-machine-id-commit.service"),
        *("systemd-udev-trigger.service", "systemd-udevd.service"),
    ),
    "usr/lib/systemd/system/sockets.target.wants": (
        *("systemd-journald.socket", "systemd-journald-dev-log.socket"),
        *("systemd-udevd-control.socket", "systemd-udevd-kernel.socket"),
    ),
    "usr/lib/systemd/system/multi-user.target.wants": ("getty.target",),
    "usr/lib/systemd/system/getty.target.wants": (),
    "usr/lib/systemd/system/timers.target.wants": (),
    "usr/lib/udev/rules.d": (
        *("50-udev-default.rules", "60-persistent-storage.rules", "99-systemd.rules"),
    ),
}
_UNITS = "etc/systemd/system"
_LINKS = {
    f"{_UNITS}/multi-user.target.wants/robotd.service": f"/{_UNITS}/robotd.service",
    f"{_UNITS}/multi-user.target.wants/console-shell.service": f"/{_UNITS}/console-shell.service",
    f"{_UNITS}/sysinit.target.wants/host-channel.service": f"/{_UNITS}/host-channel.service",
    f"{_UNITS}/getty.target.wants/serial-getty@ttyS2.service": (
        "/usr/lib/systemd/system/serial-getty@.service"
    ),
    f"{_UNITS}/default.target": "/usr/lib/systemd/system/multi-user.target",
    f"{_UNITS}/systemd-udev-load-credentials.service": "/dev/null",
    f"{_UNITS}/run-lock.mount": "/dev/null",
    "etc/mtab": "../proc/self/mounts",
    "usr/bin/awk": "mawk",
    "usr/bin/vi": "busybox",
    "var/run": "/run",
}


def own_files() -> list[Path]:
    return sorted(path for path in OWN_FILES.rglob("*") if path.is_file())


def lay_out(packages: list[debian.Package], root: Path) -> None:
    debian.extract(packages, root)
    for folder in ("doc", "info", "locale", "man"):
        shutil.rmtree(root / "usr/share" / folder)
    for folder, kept in _KEPT.items():
        for entry in (root / folder).iterdir():
            if entry.name not in kept:
                entry.unlink()
    for file in own_files():
        content = file.read_text()
        _write(root / file.relative_to(OWN_FILES), content, executable=content.startswith("#!"))
    (root / "var/run").rmdir()
    for name, target in _LINKS.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).unlink(missing_ok=True)
        (root / name).symlink_to(target)
    for folder in ("var/lib/robot", "usr/local/bin", "home/duck", "mnt"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    _write(root / "etc/machine-id", f"{MACHINE_ID}\n")
    _write(root / "etc/ssh/ssh_host_ed25519_key", "the key that every copy of this disk has\n")
    _write(root / "etc/profile", (root / "usr/share/base-files/profile").read_text())
    # bake only looks for the overlay's name: no boot loader runs here.
    _write(root / "boot/dtb/rockchip/overlay/rk3568-uart2-m0.dtbo", "")
    _add_accounts(root)
    _allow_sudo(root)


def _add_accounts(root: Path) -> None:
    masters = root / "usr/share/base-passwd"
    operator = f"duck:*:{OPERATOR_ID}:{OPERATOR_ID}::/home/duck:/bin/bash\n"
    groups = [f"{name}:*:{number}:\n" for number, name in enumerate(_GROUPS, start=980)]
    groups += ["robot:*:990:duck\n", f"duck:*:{OPERATOR_ID}:\n"]
    _write(root / "etc/passwd", (masters / "passwd.master").read_text() + operator)
    _write(root / "etc/group", (masters / "group.master").read_text() + "".join(groups))


def _allow_sudo(root: Path) -> None:
    """So that the manual's commands work as typed. No account here has a password."""
    _write(root / "etc/sudoers.d/practice", "Defaults !fqdn\nduck ALL=(ALL) NOPASSWD: ALL\n")
    _write(root / "etc/hosts", "127.0.0.1 localhost duck\n")
    for name in ("auth", "account", "password", "session", "session-noninteractive"):
        group = name.partition("-")[0]
        _write(root / f"etc/pam.d/common-{name}", f"{group} required pam_permit.so\n")


def _write(path: Path, content: str, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    path.chmod(0o755 if executable else 0o644)
