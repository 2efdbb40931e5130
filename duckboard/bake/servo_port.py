"""Frees the servos' serial port, where a login eats their replies and a log garbles them."""

import os
import re
from pathlib import Path

from duckboard.bake.errors import WouldNotWalk
from duckboard.bake.stage import Stage
from duckboard.release.units import make_link

_UNITS = Path("/etc/systemd/system")
_ARMBIAN_ENV = Path("/boot/armbianEnv.txt")
_ARMBIAN_RELEASE = Path("/etc/armbian-release")
_EXTLINUX = Path("/boot/extlinux/extlinux.conf")
_OVERLAYS = Path("/boot/dtb/rockchip/overlay")
_UART2, _OVERLAY = "ttyS2", "uart2-m0"
# The RK3566 uses the RK3568's overlays. With Armbian's own prefix none is found, silently.
_PREFIX = "rk3568"


def free_servo_port(stage: Stage, port: str, board: str, notes: list[str]) -> list[str]:
    """Adds to `notes` what was changed, and returns warnings."""
    names = [Path(port).name]
    if names == [_UART2] and board == "zero3":
        names.append("ttyFIQ0")  # Rockchip's debug console, on the same two wires
    _mask_logins(stage, names)
    notes.append(f"masked the login console on {port}")
    console = re.compile(rf"[ \t]*\bconsole=({'|'.join(map(re.escape, names))})\b\S*")
    if (text := stage.read_text(_EXTLINUX)) and console.search(text):
        stage.write_text(_EXTLINUX, console.sub("", text))
        notes.append(f"took the kernel's console off {port} in {_EXTLINUX}")
    if _UART2 not in names:
        return []
    if (text := stage.read_text(_ARMBIAN_ENV)) is not None:
        notes.append(f"set the overlay {_OVERLAY} and console=display in {_ARMBIAN_ENV}")
        return _edit_armbian_env(stage, console.sub("", text))
    if stage.read_text(_ARMBIAN_RELEASE) is not None:
        raise WouldNotWalk(
            f"this Armbian has no {_ARMBIAN_ENV}, so the UART overlay {_OVERLAY} cannot be set",
            expected=f"{_ARMBIAN_ENV}, without which there is no {port}",
            found="no such file",
            fix="bake Armbian's image for the Radxa Zero 3",
        )
    if board == "zero3":
        return [f"the image has no {_ARMBIAN_ENV}: see for yourself that it enables {port}"]
    return []


def _mask_logins(stage: Stage, ports: list[str]) -> None:
    """Masked, since systemd starts one unasked on any port that is the kernel's console."""
    for port in ports:
        for unit in (f"serial-getty@{port}.service", f"getty@{port}.service"):
            make_link(stage.copy_of(stage.entry(_UNITS / unit)), Path(os.devnull))


def _edit_armbian_env(stage: Stage, text: str) -> list[str]:
    lines = text.splitlines()
    settings = dict(line.split("=", 1) for line in lines if "=" in line)
    overlays = dict.fromkeys([*settings.get("overlays", "").split(), _OVERLAY])
    available = stage.card.listing(stage.fetch(_OVERLAYS))
    prefixes = [settings.get("overlay_prefix", _PREFIX), _PREFIX]
    usable = [prefix for prefix in prefixes if f"{prefix}-{_OVERLAY}.dtbo" in available]
    if available and not usable:
        raise WouldNotWalk(
            f"the image lacks the UART overlay {_OVERLAY}, so the servos would have no port",
            expected=str(_OVERLAYS / f"{_PREFIX}-{_OVERLAY}.dtbo"),
            found=f"{len(available)} other files there",
            fix="bake Armbian's image with the vendor kernel (6.1) for the Radxa Zero 3",
        )
    # Without a `console` line, Armbian's boot script uses the UART too.
    wanted = {
        "console": "display",
        "overlay_prefix": usable[0] if usable else _PREFIX,
        "overlays": " ".join(overlays),
    }
    kept = [line for line in lines if line.partition("=")[0] not in wanted]
    kept += (f"{key}={value}" for key, value in wanted.items())
    stage.write_text(_ARMBIAN_ENV, "\n".join([*kept, ""]))
    return [] if available else [f"the image has no {_OVERLAYS}, so {_OVERLAY} may not load"]
