"""What onnxruntime's import depends on in this machine."""

import contextlib
import os
import platform
from pathlib import Path

CPU_LISTS = (Path("/sys/devices/system/cpu/possible"), Path("/sys/devices/system/cpu/present"))


def cpu_name() -> str:
    """As in `aarch64 (CPU part 0xd05)`, which is a Cortex-A55."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines():
            key, _, value = (word.strip() for word in line.partition(":"))
            if key == "CPU part":
                return f"{platform.machine()} (CPU part {value})"
            if key == "model name" and not value.startswith("ARMv"):
                return f"{platform.machine()} ({value})"
    return platform.machine()


def cpu_lists_readable() -> bool:
    """On Linux, the import can abort where a sandbox hides them."""
    return platform.system() != "Linux" or all(os.access(file, os.R_OK) for file in CPU_LISTS)
