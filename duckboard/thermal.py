"""The CPU's temperature, and how far the kernel has slowed it down, from sysfs."""

from pathlib import Path

from duckboard.paths import LIVE, Root

_THERMAL = Path("/sys/class/thermal")
_CPUFREQ = Path("/sys/devices/system/cpu/cpufreq/policy0")


def cpu_temp_c(root: Root = LIVE) -> float | None:
    """The hottest zone."""
    readings = (_number(root, zone / "temp") for zone in _devices(root, "thermal_zone*"))
    return max((milli / 1000 for milli in readings if milli is not None), default=None)


def cpu_throttle(root: Root = LIVE) -> dict[str, int] | None:
    """`khz` is the ceiling that is allowed now, not the clock of this moment."""
    khz = _number(root, _CPUFREQ / "scaling_max_freq")
    max_khz = _number(root, _CPUFREQ / "cpuinfo_max_freq")
    if khz is None or max_khz is None:
        return None
    level = max_level = 0
    for device in _devices(root, "cooling_device*"):
        if "cpufreq" in _text(root, device / "type"):
            level = _number(root, device / "cur_state") or 0
            max_level = _number(root, device / "max_state") or 0
            break
    return {"level": level, "max_level": max_level, "khz": khz, "max_khz": max_khz}


def _devices(root: Root, pattern: str) -> list[Path]:
    return sorted(_THERMAL / device.name for device in root.locate(_THERMAL).glob(pattern))


def _text(root: Root, path: Path) -> str:
    try:
        with root.locate(path).open(errors="replace") as file:
            return file.read(64).strip()
    except OSError:
        return ""


def _number(root: Root, path: Path) -> int | None:
    text = _text(root, path)
    return int(text) if text.removeprefix("-").isdecimal() else None
