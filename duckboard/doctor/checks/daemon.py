"""Which daemon runs, whether it can be reached, and what it says of itself."""

import contextlib
import grp
import os
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path

from duckboard import paths
from duckboard.client.errors import SocketForbidden
from duckboard.doctor.checks.staleness import stale_files
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, Result, finding, from_fault
from duckboard.errors import Fault
from duckboard.release.group import GROUP
from duckboard.release.systemd import Systemd
from duckboard.release.take_over_state import take_over_notice
from duckboard.release.units import AGENT, Units

_SYSTEMCTL_TIMEOUT_S = 10


def check(evidence: Evidence) -> Result:
    daemon, unit = evidence.daemon, _unit(evidence)
    findings = [*_boot(evidence), *_restarts(evidence, unit)]
    if not evidence.socket:
        planned = f"; {evidence.driver} would run it" if evidence.driver else ""
        return Result(f"no daemon runs on a card{planned}", findings, skipped=True)
    if daemon.fault:
        findings.append(_unreachable(evidence, evidence.socket, daemon.fault, unit))
        summary = f"no answer on {evidence.socket}"
        if findings[-1].id == "daemon.stopped":
            return Result("stopped, as --bus needs", findings, skipped=True)
        return Result(summary, findings)
    findings += [*_permissions(evidence.socket), *_health(evidence), *stale_files(evidence)]
    health, version = daemon.health, daemon.hello.daemon_version or None
    parts = [
        f"{daemon.name} {version or '(no version)'}",
        health.verdict if health else "health unknown",
    ]
    parts += [f"{unit['NRestarts']} restarts"] if "NRestarts" in unit else []
    about = {"name": daemon.name, "version": version, "body": daemon.agent.body or None}
    facts = {"daemon": {**about, "pid": daemon.pid}, "health": health.to_json() or None}
    return Result(f"{', '.join(parts)}, on {evidence.socket}", findings, facts=facts)


def _unit(evidence: Evidence) -> dict[str, str]:
    """What systemd knows. A daemon on another socket is not the one that it runs."""
    if evidence.live and evidence.socket == paths.SOCKET and Systemd.is_running():
        with contextlib.suppress(Fault, OSError):
            shown = Systemd().call(
                *("show", "--property=ActiveState,Result,NRestarts"),
                f"{evidence.driver or 'duckboard'}.service",
                timeout_s=_SYSTEMCTL_TIMEOUT_S,
            )
            return dict(line.split("=", 1) for line in shown.splitlines() if "=" in line)
    return {}


def _unreachable(evidence: Evidence, socket: Path, fault: Fault, unit: dict[str, str]) -> Finding:
    if isinstance(fault, SocketForbidden):
        return from_fault(
            "daemon.forbidden",
            fault,
            f"this user may not use {socket}",
            expected=f"root, or a member of the group {GROUP}",
            fix="run doctor with sudo; or join the group, and log in again",
            command=f"sudo usermod -aG {GROUP} $USER",
        )
    if os.path.exists(socket) and not socket.is_socket():
        return finding(
            "daemon.socket_blocked",
            f"{socket} is not a socket, so no daemon can listen there",
            expected="a socket, or nothing",
            found="another kind of file",
            fix="correct --socket; or move that file away, and restart the daemon",
        )
    if not evidence.daemon.nobody_listens and os.path.exists(socket):
        message = f"the daemon on {socket} does not answer"
        fix = "support the robot, and restart the daemon"
        return from_fault(
            "daemon.silent", fault, message, fix=fix, command=evidence.restart_command
        )
    state = f"; its unit is {unit['ActiveState']} ({unit['Result']})" if unit else ""
    return finding(
        "daemon.stopped" if evidence.request.bus else "daemon.not_running",
        "no daemon is running",
        expected=f"{evidence.driver or 'duckboard or robotd'} on {socket}",
        found=f"{fault.found}{state}",
        fix=f"start it; if it does not stay up, see `{evidence.journal_command}`",
        command=f"sudo systemctl start {evidence.driver or 'duckboard'}",
    )


def _boot(evidence: Evidence) -> Iterator[Finding]:
    units = Units(evidence.root)
    has_release = os.path.isdir(evidence.root.locate(paths.CURRENT_RELEASE))
    fix = "let the agent run the robot; for robotd, say hand-back instead"
    command = evidence.root_command("service", "take-over")
    if has_release and (notice := take_over_notice(evidence.root)):
        yield finding(
            notice.code,
            notice.text,
            expected=f"{AGENT} enabled in /etc/systemd/system",
            found="enabled under /run" if units.is_enabled(AGENT) else "not enabled",
            fix="after each boot, run `duckboard service take-over --host USER@HOST` on your "
            "laptop; to make it last, build the units into the OS image",
            command=command,
        )
    if not units.is_enabled(AGENT):
        if not (units.robotd_is_masked or (has_release and not units.has_robotd)):
            return
        found = (
            f"robotd is {'masked' if units.has_robotd else 'absent'}, and {AGENT} is not enabled"
        )
    elif not has_release:
        found = f"{AGENT} is enabled, but {paths.CURRENT_RELEASE} is missing"
        fix, command = "unpack a bundle, and run its installer", "sudo sh FOLDER/install.sh"
    elif not units.is_installed(AGENT):
        found = f"{AGENT} is enabled, but its file is missing"
    else:
        return
    yield finding(
        "daemon.none_enabled",
        "no daemon starts at boot",
        expected=f"{AGENT} enabled with a release to run, or robotd not masked",
        found=found,
        fix=fix,
        command=command,
    )


def _restarts(evidence: Evidence, unit: dict[str, str]) -> Iterator[Finding]:
    if count := int(unit.get("NRestarts") or 0):
        yield finding(
            "daemon.restarts",
            f"systemd had to restart the daemon {'once' if count == 1 else f'{count} times'}",
            expected="no restart since it was started",
            found=str(count),
            fix=f"read why it ended; `sudo systemctl reset-failed {evidence.driver}` clears this",
            command=evidence.journal_command,
        )


def _permissions(socket: Path) -> Iterator[Finding]:
    status = socket.stat()
    mode, shut_out = stat.S_IMODE(status.st_mode), False
    with contextlib.suppress(KeyError):  # a system without the group
        shut_out = socket == paths.SOCKET and grp.getgrnam(GROUP).gr_gid != status.st_gid
    if mode & stat.S_IWOTH:
        message = f"every user can drive the robot through {socket}"
    elif shut_out or not mode & stat.S_IWGRP:
        message = f"the group {GROUP}, with the gamepad's daemon, cannot use {socket}"
    else:
        return
    regroup = f"sudo chgrp {GROUP} {socket} && " if shut_out else ""
    yield finding(
        "daemon.socket_permissions",
        message,
        expected=f"mode 0660, group {GROUP}",
        found=f"mode {mode:04o}, group id {status.st_gid}",
        fix="put the permissions back",
        command=f"{regroup}sudo chmod 660 {shlex.quote(str(socket))}",
    )


def _health(evidence: Evidence) -> Iterator[Finding]:
    daemon = evidence.daemon
    if daemon.health and not daemon.health.healthy:
        word = daemon.health.verdict
        reason = daemon.health.reason or "it gives no reason"
        yield finding(
            f"daemon.{word}",
            f"the daemon is {word}: {reason}",
            expected="healthy",
            found=reason,
            fix="if it has only just started, run doctor again; otherwise read its log",
            command=evidence.journal_command,
        )
    if error := daemon.policies.change_error:
        yield finding(
            "daemon.change_failed",
            "the last change of policies failed, so the old ones still run",
            expected="a change that applies",
            found=error,
            fix="mend what is named, then make the change again or restart the daemon",
        )
    if error := daemon.agent.recorder_error:
        yield finding(
            "daemon.recorder",
            "the flight recorder cannot save",
            expected="a writable state folder with room",
            found=error,
            fix="free some space or mend the folder; the next recording clears this",
        )
