"""The computer: its serial, CPU, heat, memory, disk and clock."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import psutil

from duckboard import thermal
from duckboard.doctor.checks.processes import Rivals
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, Result, finding
from duckboard.files import MIB
from duckboard.protocol.health import Throttle

HOT_C = 85  # the kernel slows the RK3566 from here, down to 408 MHz near 95
LEAST_MEMORY_MIB = 64
LEAST_DISK_MIB = 64
# Without an RTC, a clock starts at 1970 or at the day the OS was built.
EARLIEST_DATE = datetime(2026, 1, 1, tzinfo=UTC)
_SERIALS = ("/proc/device-tree/serial-number", "/sys/firmware/devicetree/base/serial-number")
_CPUS = "/sys/devices/system/cpu"


def check(evidence: Evidence) -> Result:
    rivals = Rivals() if evidence.live else None
    parts: list[str] = []
    serial = _serial(evidence)
    parts += [f"serial {serial}"] if serial else []
    findings = [
        *_cpu(evidence, parts),
        *_memory(evidence, parts),
        *_state_folder(evidence, parts),
        *(rivals.findings(evidence, parts) if rivals else ()),
        *(_clock() if evidence.live else ()),
    ]
    return Result(", ".join(parts), findings, facts={"serial": serial})


def _serial(evidence: Evidence) -> str | None:
    in_cpuinfo = re.findall(r"^Serial\s*: (\S+)", evidence.text("/proc/cpuinfo"), re.M)
    return next((text[:64] for text in (*map(evidence.text, _SERIALS), *in_cpuinfo) if text), None)


def _cpu(evidence: Evidence, parts: list[str]) -> Iterator[Finding]:
    health = evidence.daemon.health
    online, present = (_count(evidence.text(f"{_CPUS}/{name}")) for name in ("online", "present"))
    celsius = thermal.cpu_temp_c(evidence.root) or health.cpu_temp_c
    measured = Throttle.read(thermal.cpu_throttle(evidence.root))
    throttle = measured or health.cpu_throttle or Throttle.read({})
    mhz, max_mhz = throttle.khz // 1000, throttle.max_khz // 1000
    parts += [f"{count} {unit}" for count, unit in ((online, "cores"), (mhz, "MHz")) if count]
    parts += [f"{celsius:.0f} C"] if celsius is not None else []
    if celsius is not None and celsius >= HOT_C:
        yield finding(
            "board.hot",
            f"the CPU is at {celsius:.0f} C",
            expected=f"under {HOT_C} C",
            found=f"{celsius:.0f} C",
            fix="let it cool; check the heat sink and that the vents are free",
        )
    if throttle.level or mhz < max_mhz:
        uncap = f"echo {throttle.max_khz} | sudo tee {_CPUS}/cpufreq/*/scaling_max_freq"
        yield finding(
            "board.throttled",
            f"the CPU is held to {mhz} of {max_mhz} MHz",
            expected=f"{max_mhz} MHz allowed",
            found=f"{mhz} MHz, at cooling level {throttle.level}",
            fix="let it cool" if throttle.level else "heat is not the cause: lift the limit",
            command=None if throttle.level else uncap,
        )
    if 0 < online < present:
        yield finding(
            "board.cores_offline",
            f"only {online} of {present} cores are online",
            expected=str(present),
            found=str(online),
            fix="bring them back, and look for maxcpus= on the kernel's command line",
            command=f"echo 1 | sudo tee {_CPUS}/cpu[0-9]*/online",
        )


def _count(cpu_list: str) -> int:
    """Of a list such as `0-1,3`."""
    spans = re.findall(r"(\d{1,5})(?:-(\d{1,5}))?", cpu_list)
    return sum(int(last or first) - int(first) + 1 for first, last in spans)


def _memory(evidence: Evidence, parts: list[str]) -> Iterator[Finding]:
    if not (line := re.search(r"^MemAvailable:\s*(\d+)", evidence.text("/proc/meminfo"), re.M)):
        return
    free_mib = int(line[1]) // 1024
    parts.append(f"{_size(free_mib)} RAM free")
    if free_mib < LEAST_MEMORY_MIB:
        yield finding(
            "board.memory_low",
            f"only {free_mib} MiB of memory is free",
            expected=f"at least {LEAST_MEMORY_MIB} MiB",
            found=f"{free_mib} MiB",
            fix="stop the program that has taken it, and empty /tmp",
            command="top -b -n 1 -o %MEM | head -n 12",
        )


def _state_folder(evidence: Evidence, parts: list[str]) -> Iterator[Finding]:
    state_dir = evidence.state_dir.absolute()
    located = evidence.root.locate(state_dir)
    nearest = next(each for each in (located, *located.parents) if os.path.exists(each))
    free_mib = psutil.disk_usage(str(nearest)).free // MIB
    parts.append(f"{_size(free_mib)} disk free")
    if free_mib < LEAST_DISK_MIB:
        yield finding(
            "board.disk_full",
            f"only {free_mib} MiB is free for {state_dir}",
            expected=f"at least {LEAST_DISK_MIB} MiB, for recordings and the config",
            found=f"{free_mib} MiB",
            fix="delete what is not needed, such as old logs and archives",
            command="sudo du -xm -d 3 /var /home | sort -n | tail",
        )
    real = Path(os.path.realpath(state_dir)) if evidence.live else state_dir
    if mount := _read_only_mount(evidence, real):
        found = f"{mount} is mounted read-only"
        fix = "reboot; if it happens again, the card is failing: see the kernel's log"
        command = "sudo dmesg | tail -n 30"
    elif not nearest.is_dir():
        found, fix, command = "a file is in its place", "move that file away", None
    elif nearest == located and not located.stat().st_mode & 0o222:
        found, fix = "nobody has permission to write", "give its owner the permission"
        command = f"sudo chmod u+w {shlex.quote(str(located))}"
    else:
        return
    yield finding(
        "board.state_read_only",
        f"{state_dir} cannot be written to, so no recording or load is kept",
        expected="a writable folder",
        found=found,
        fix=fix,
        command=command,
    )


def _read_only_mount(evidence: Evidence, folder: Path) -> str | None:
    """By the robot's own table: a card that is examined may well be mounted read-only."""
    rows = [line.split() for line in evidence.text("/proc/mounts").splitlines()]
    above = {row[1]: row[3] for row in rows if row[3:] and folder.is_relative_to(row[1])}
    mount = max(above, key=len, default=None)
    return mount if mount and "ro" in above[mount].split(",") else None


def _clock() -> Iterator[Finding]:
    now = datetime.fromtimestamp(time.time(), UTC)
    if now < EARLIEST_DATE:
        yield finding(
            "board.clock_unset",
            "the clock has not been set, so the times in logs are wrong",
            expected=f"a date in {EARLIEST_DATE.year} or later",
            found=f"{now:%Y-%m-%d %H:%M} UTC",
            fix="connect it to a network, or set the time by hand",
            command="sudo date -u -s 'YYYY-MM-DD hh:mm'",
        )


def _size(mib: int) -> str:
    return f"{mib} MiB" if mib < 10_000 else f"{mib // 1024} GiB"
