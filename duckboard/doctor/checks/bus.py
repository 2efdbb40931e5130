"""The servos' serial port: whether it is there, and who else talks on it. It is never opened."""

import contextlib
import os
import re
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path

import psutil

from duckboard.bodies.bus.holders import Holder, port_holders
from duckboard.doctor.catalog import NONE, WARNING
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, Result, finding, skipped
from duckboard.errors import ConfigFault

_ARMBIAN_ENV = "/boot/armbianEnv.txt"
_UART2, _OVERLAY = "ttyS2", "uart2-m0"
_UNITS = Path("/etc/systemd/system")
_LOGINS = ("agetty", "getty", "login")


def check(evidence: Evidence) -> Result:
    daemon, port = evidence.daemon, evidence.settings.bus.port
    if not daemon.has_real_body:
        return skipped(f"a {daemon.agent.body} body needs no port")
    if isinstance(evidence.config.result(), ConfigFault):
        return skipped("the config, which names the port, cannot be read")
    if port.lower().startswith("feetech:"):
        return skipped(f"{port} is a bus of other servos")
    if not evidence.live:
        findings = [*_consoles(evidence, port, []), *_card_overlay(evidence, port)]
        return Result(f"{port}, by the boot settings alone", findings)
    if not _is_device(port):
        return Result(f"{port} is not there", [_missing(evidence, port)])
    holders = port_holders(port)
    logins = [each for each in holders if each.name in _LOGINS] or _gettys(port)
    findings = list(_consoles(evidence, port, logins))
    # A daemon that cannot be asked for its pid is still no rival of its own.
    rivals = [each for each in holders if each not in logins and each.pid != daemon.pid]
    if rivals := [each for each in rivals if not (daemon.fault and _is_daemon(each))]:
        findings.append(
            finding(
                "bus.port_held",
                f"{rivals[0]} has the servo port {port} open",
                expected="a port that only the daemon has open",
                found=", ".join(map(str, holders)),
                fix="stop that program",
                command=f"sudo kill {' '.join(str(each.pid) for each in rivals)}",
            )
        )
    nobody = "nobody" if os.geteuid() == 0 else "nobody that this user can see"
    return Result(f"{port}, held by {', '.join(map(str, holders or logins)) or nobody}", findings)


def _is_device(port: str) -> bool:
    return os.path.exists(port) and stat.S_ISCHR(os.stat(port).st_mode)


def _is_daemon(holder: Holder) -> bool:
    with contextlib.suppress(psutil.Error):
        return holder.name == "robotd" or "agent" in psutil.Process(holder.pid).cmdline()
    return False


def _gettys(port: str) -> list[Holder]:
    """Any user sees a process's terminal, though not its open files."""
    terminal, found = os.path.realpath(port), []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.name() in _LOGINS and process.terminal() == terminal:
                found.append(Holder(pid, process.name()))
    return found


def _missing(evidence: Evidence, port: str) -> Finding:
    lacks_overlay = _lacks_overlay(evidence, port)
    return finding(
        "bus.port_missing",
        f"there is no servo port {port}",
        expected=f"a serial device at {port}",
        found=f"no overlay {_OVERLAY} in {_ARMBIAN_ENV}" if lacks_overlay else "no such device",
        fix=f"in {_ARMBIAN_ENV}, add {_OVERLAY} to overlays= and set overlay_prefix=rk3568; reboot"
        if lacks_overlay
        else "correct `port` under [bus], or plug the adapter in",
    )


def _card_overlay(evidence: Evidence, port: str) -> Iterator[Finding]:
    if _lacks_overlay(evidence, port):
        yield _missing(evidence, port)


def _lacks_overlay(evidence: Evidence, port: str) -> bool:
    env = _armbian_env(evidence)
    return bool(env) and Path(port).name == _UART2 and _OVERLAY not in env.get("overlays", "")


def _armbian_env(evidence: Evidence) -> dict[str, str]:
    return dict(re.findall(r"^(\w+)=(.*?)\r?$", evidence.text(_ARMBIAN_ENV), re.M))


def _consoles(evidence: Evidence, port: str, logins: list[Holder]) -> Iterator[Finding]:
    name, root = Path(port).name, evidence.root
    unit = f"serial-getty@{name}.service"
    mask = root.locate(_UNITS) / unit
    masked = os.path.islink(mask) and os.readlink(mask) == os.devnull
    source = _kernel_console(evidence, name)
    # systemd starts a login, unasked, on the kernel's console.
    at_boot = not masked and (
        source or os.path.lexists(root.locate(_UNITS / "getty.target.wants") / unit)
    )
    if logins or at_boot:
        how = ["--now"] if evidence.live else [f"--root={root.folder}"]
        stopped = {"severity": WARNING, "effect": NONE, "explains": ()}
        yield finding(
            "bus.login_console",
            f"a login console {'runs' if logins else 'starts at boot'} on the servo port {port}",
            expected="no login on the port, since it eats the servos' replies",
            found=", ".join(map(str, logins)) or f"{unit} is not masked",
            fix="mask the login console",
            command=shlex.join(["sudo", "systemctl", "mask", *how, unit]),
            **(stopped if evidence.live and not logins else {}),
        )
    if source:
        yield finding(
            "bus.kernel_console",
            f"the kernel prints its log on the servo port {port}",
            expected=f"no console={name}, since each line garbles a read",
            found=f"a console on {name}, by {source}",
            fix=f"set console=display in {_ARMBIAN_ENV}, or take console={name} off the kernel's "
            "command line; reboot",
        )


def _kernel_console(evidence: Evidence, name: str) -> str | None:
    """The file that puts the kernel's console on this port."""
    booted = ["/proc/cmdline"] if evidence.text("/proc/cmdline") else []
    for file in booted or ["/boot/extlinux/extlinux.conf", _ARMBIAN_ENV]:
        if re.search(rf"^[^#\n]*\bconsole={re.escape(name)}\b", evidence.text(file), re.M):
            return file
    env = {} if booted else _armbian_env(evidence)
    # Without a `console` line, Armbian's boot script uses the UART too.
    serial = env and name == _UART2 and env.get("console", "both") in ("both", "serial")
    return _ARMBIAN_ENV if serial else None
