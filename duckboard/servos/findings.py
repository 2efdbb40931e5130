"""What is wrong with a servo, the IMU or the battery, whichever command saw it."""

import copy
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from duckboard import paths, robot
from duckboard.errors import Fault

Severity = Literal["failed", "warning"]
Step = Literal["hand", "tipping", "sweep", "battery"]
FAILED: Severity = "failed"
WARNING: Severity = "warning"

_COMMAND = re.compile(r"`((?:sudo )?duckboard (selftest|calibrate|servo|doctor)\b[^`]*)`")


class ServoFinding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    severity: Severity
    joint: str | None
    message: str
    evidence: str
    repair: str
    unsafe: bool = False
    """The robot must not be enabled while this stands."""
    step: Step | None = None
    """The step of the self-test that found it, where a test can leave that step out."""
    found_at: str | None = None
    """When an earlier test found it, if this one did not look again."""
    code: str | None = None
    """Its id in `doctor`, for what is found without moving a joint."""
    expected: str | None = None
    command: tuple[str, ...] = ()
    """The words after `duckboard servo` that `repair` names."""

    @property
    def failed(self) -> bool:
        return self.severity == FAILED


def finding(
    id: str,
    device_id: int | None,
    message: str,
    evidence: str,
    repair: str,
    severity: Severity = FAILED,
    **more: Any,
) -> ServoFinding:
    joint = robot.joint_name(device_id) if device_id and device_id != robot.IMU_ID else None
    return ServoFinding(
        id=id,
        severity=severity,
        joint=joint,
        message=message,
        evidence=evidence,
        repair=repair,
        **more,
    )


def none_failed(findings: Iterable[ServoFinding]) -> bool:
    return not any(each.failed for each in findings)


def carries_weight(servo_id: int) -> bool:
    """A robot walks as well with a broken mouth."""
    return robot.joint_name(servo_id) != "mouth"


class Places(Struct, frozen=True):
    """Where this robot's files are. Advice is written and stored without them."""

    config_file: Path | None = None
    state_dir: Path = paths.STATE_DIR
    port: str | None = None
    host: str | None = None

    def options(self, command: str) -> list[str]:
        given = {
            "--config": self.config_file,
            "--state-dir": self.state_dir != paths.STATE_DIR and self.state_dir,
            "--port": command != "doctor" and self.port,
            "--host": self.host,
        }
        return [word for option, value in given.items() if value for word in (option, str(value))]

    def complete(self, advice: str) -> str:
        """So that each command in it, once pasted, works on the same robot."""
        return _COMMAND.sub(
            lambda found: f"`{' '.join([found[1], *map(shlex.quote, self.options(found[2]))])}`",
            advice,
        )

    def complete_fault(self, fault: Fault) -> Fault:
        completed = copy.copy(fault)
        completed.fix = self.complete(fault.fix)
        return completed

    def complete_finding(self, found: ServoFinding) -> ServoFinding:
        return replace(found, repair=self.complete(found.repair))
