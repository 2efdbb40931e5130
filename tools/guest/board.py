"""The emulated board: four Cortex-A55, 1 GB, one disk, serial ports and no network."""

from pathlib import Path

from tools.guest.emulator import system_emulator
from tools.guest.kernel import boot_files

_KERNEL_ARGUMENTS = (
    *("console=ttyAMA0", "quiet", "panic=-1", "systemd.show_status=no"),
    # Defences and self-tests that only cost an emulated processor time.
    *("mitigations=off", "nokaslr", "cryptomgr.notests", "init_on_alloc=0", "audit=0"),
    *("nowatchdog", "lsm=capability"),
    # The host may be slow or busy.
    *("systemd.default_device_timeout_sec=600", "systemd.default_timeout_start_sec=600"),
)


def board_command(disk: Path, logs: Path, *kernel_arguments: str) -> list[str]:
    """QEMU's command line, but for the console (`-serial`) and the `channel` chardev.

    The guest's journal, and all that it writes to the servo port, are appended to files in `logs`.
    """
    boot = boot_files()
    return [
        *system_emulator(),
        *("-M", "virt", "-cpu", "cortex-a55", "-smp", "4", "-m", "1024", "-accel", "tcg"),
        # The guest's clock counts instructions, so a busy host makes nothing in it time out.
        *("-icount", "shift=0"),
        *("-nodefaults", "-no-user-config", "-nic", "none", "-display", "none"),
        *("-kernel", str(boot / "kernel"), "-initrd", str(boot / "initrd")),
        *("-append", " ".join([*_KERNEL_ARGUMENTS, *kernel_arguments])),
        # Killing QEMU loses what the guest had not written, whether or not the host has synced.
        *("-drive", f"if=none,id=card,format=raw,cache=unsafe,file={_escaped(disk)}"),
        *("-device", "virtio-serial-pci,max_ports=3", "-device", "virtio-blk-pci,drive=card"),
        *("-device", "virtserialport,nr=1,chardev=channel"),
        *("-chardev", log_file("journal", logs), "-device", "virtconsole,chardev=journal"),
        # The third port of this card is /dev/ttyS2, as on the board.
        *("-chardev", log_file("servos", logs), "-device", "pci-serial-4x,chardev3=servos"),
    ]


def console_command(disk: Path) -> list[str]:
    """For a person: a root shell on this terminal, where Ctrl-C reaches the guest."""
    board = board_command(disk, disk.parent, "duckboard.shell")
    return [*board, "-chardev", "null,id=channel", "-serial", "mon:stdio"]


def log_file(name: str, logs: Path) -> str:
    return f"file,id={name},append=on,path={_escaped(logs / f'{name}.log')}"


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")
