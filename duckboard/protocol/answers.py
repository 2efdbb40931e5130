"""The short answers. Health, policies and state each have a module of their own."""

from collections.abc import Sequence

from duckboard.errors import Fault, Notice
from duckboard.protocol.message import Message
from duckboard.protocol.policies import SkillSlot


class FaultReport(Message):
    """A `Fault`, as it travels."""

    code: str
    message: str
    expected: str
    found: str
    blame: str
    path: str | None
    fix: str

    @staticmethod
    def of(fault: Fault) -> "FaultReport":
        return FaultReport.read(fault.to_json())


class Intent(Message):
    """Whether a request was accepted. robotd sends no `code` and no `fault`."""

    accepted: bool
    reason: str | None = None
    code: str | None = None
    fault: FaultReport | None = None


ACCEPTED = Intent(accepted=True)


def accepted(remark: Notice | None) -> Intent:
    return Intent(accepted=True, reason=remark.text, code=remark.code) if remark else ACCEPTED


def refused(why: Notice | Fault) -> Intent:
    fault = FaultReport.of(why) if isinstance(why, Fault) else None
    return Intent(accepted=False, reason=str(why), code=why.code, fault=fault)


class Saved(Intent):
    """An intent whose work left a file on the robot."""

    path: str = ""


class Subscription(Intent):
    walk: str | None = None
    stand: str | None = None
    sitstand: str | None = None
    ground_pick: str | None = None
    skills: Sequence[str] | None = None
    unavailable: str | None = None


class Hello(Message):
    api_version: int
    daemon_version: str
    revision: str | None
    daemon: str = "robotd"


class SafeToRestart(Message):
    safe: bool
    reason: str | None = None
    code: str | None = None


class RemoteSession(Message):
    active: bool


class HeadAngles(Message):
    neck_pitch: float
    head_pitch: float
    head_yaw: float
    head_roll: float


class Gaze(Message):
    head: HeadAngles
    clamped: bool


class Status(Message):
    """`duckboard.status`, which robotd does not have."""

    pid: int
    uptime_s: float
    body: str
    runtime: str | None
    realtime: bool
    enabled: bool
    torque: bool | None
    policy: str
    fallen: bool
    command_age_ms: int | None
    step_failures: int
    step_error: str | None
    body_fault: FaultReport | None
    config_file: str | None
    policy_dir: str
    state_dir: str
    program: Sequence[str]
    """The words that run the agent's own `duckboard` command on the robot."""
    skills: Sequence[SkillSlot]
    warnings: Sequence[str]
    warning_codes: Sequence[str]
    """One for each of `warnings`."""
    recorder_error: str | None
    phase: str | None
    posture: str | None
    """`standing`, `seated`, `lying` or `unsure`; None while the sensors cannot tell."""
    limited_by: Sequence[str]
    body_pose_active: bool
    falls: int
    falls_in_run: int
    """Falls with under 30 s between them, the last of which was under 30 s ago."""
    pickup_detector: str | None
