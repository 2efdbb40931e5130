"""How talking to a daemon fails."""

from pathlib import Path

from duckboard.errors import Blame, RobotFault
from duckboard.protocol.answers import FaultReport, Intent


class DaemonUnreachable(RobotFault):
    """No answer came. A daemon may still be there, and its robot may be walking."""

    code = "daemon.unreachable"


class NoDaemon(DaemonUnreachable):
    """Nothing listens on the socket. No other failure shows that no daemon drives the robot."""


class SocketForbidden(DaemonUnreachable):
    code = "daemon.forbidden"


class HostUnreachable(DaemonUnreachable):
    code = "host.unreachable"


class CallFailed(RobotFault):
    code = "daemon.call_failed"


class UnknownMethod(CallFailed):
    code = "daemon.unknown_method"


class Refused(RobotFault):
    """`reason_code` and `fault` are the daemon's own. robotd sends neither."""

    code = "daemon.refused"
    reason_code: str | None = None
    fault: FaultReport | None = None

    def to_json(self) -> dict[str, str | None]:
        return {**super().to_json(), "reason_code": self.reason_code}


class FileRefused(Refused):
    blame = Blame.FILE


class ConfigRefused(Refused):
    blame = Blame.CONFIG


class InstallationRefused(Refused):
    blame = Blame.INSTALLATION


_REFUSAL_OF_BLAME: dict[str, type[Refused]] = {
    kind.blame: kind for kind in (FileRefused, ConfigRefused, InstallationRefused)
}


def refusal(method: str, intent: Intent) -> Refused:
    fault = intent.fault or FaultReport.read({})
    error = _REFUSAL_OF_BLAME.get(fault.blame, Refused)(
        f"refused: {intent.reason}",
        expected=fault.expected or f"that the robot accepts {method}",
        found=fault.found or str(intent.reason),
        fix=fault.fix or "see `duckboard status` for the robot's state",
    )
    error.reason_code, error.fault = intent.code or fault.code or None, intent.fault
    return error


def unreachable(error: Exception, path: Path, host: str | None) -> DaemonUnreachable:
    reason = getattr(error, "strerror", None) or str(error)
    kind, fix = DaemonUnreachable, "see `systemctl status duckboard robotd`, or give --socket"
    if isinstance(error, FileNotFoundError | ConnectionRefusedError | NotADirectoryError):
        kind = NoDaemon
    elif isinstance(error, PermissionError):
        kind, fix = SocketForbidden, "use sudo, or join the group: sudo usermod -aG robot $USER"
    return kind(
        f"no daemon answers{f' on {host}' if host else ''} ({reason})",
        expected="duckboard's agent or robotd on this socket",
        found=reason,
        fix=f"check the link to {host}; there, {fix}" if host else fix,
        path=path,
    )
