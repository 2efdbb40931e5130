"""What a technician should see to: the servos' lesser settings, cables, calibration, self-test."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from duckboard import robot
from duckboard.bodies.bus.calibration import Calibration, calibration_file
from duckboard.doctor.catalog import NONE, STOPS
from duckboard.doctor.evidence import Evidence
from duckboard.doctor.findings import Finding, finding, from_fault
from duckboard.errors import Fault
from duckboard.protocol.health import Health, ServoSetting
from duckboard.servos.results import FAILED, last_selftest

# A sound robot loses several reads a minute.
_LEAST_LOSSES = 10


class Upkeep:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._unreadable: list[Finding] = []
        self.calibration: Calibration | None = None
        self.selftest = None
        state_dir = evidence.root.locate(evidence.state_dir.absolute())
        try:
            self.selftest = last_selftest(state_dir)
        except Fault as fault:
            self._unreadable.append(from_fault("selftest.unreadable", fault))
        file, fix = calibration_file(state_dir), "stop the daemon, and run `duckboard calibrate`"
        try:
            self.calibration = file.read()
        except Fault as fault:
            self._unreadable.append(from_fault("calibration.unusable", fault, fix=fix))
            return
        if not self.calibration and (aside := file.kept_aside()):
            message = f"the calibration was damaged, and is kept as {aside[-1]}"
            told = {"expected": f"a sound {file.path.name}", "found": "none", "fix": fix}
            self._unreadable.append(finding("calibration.unusable", message, **told))

    @property
    def facts(self) -> dict[str, object]:
        return {
            "selftest": self.selftest.to_json() if self.selftest else None,
            "calibration": asdict(self.calibration) if self.calibration else None,
        }

    @property
    def summary(self) -> str:
        """The end of the servos' line."""
        parts = ["calibrated"] if self.calibration else []
        if test := self.selftest:
            parts.append(f"self-test {'passed' if test.ok else 'failed'} {test.finished_at[:10]}")
        return "".join(f"; {part}" for part in parts)

    def findings(self, health: Health) -> Iterator[Finding]:
        yield from self._unreadable
        if wrong := health.bus.motion_settings:
            effect = STOPS if any(each.blocks_enable for each in wrong) else NONE
            yield self._setting("servos.motion_setting", wrong, effect=effect)
        if wrong := health.bus.protection_settings:
            yield self._setting("servos.protection_setting", wrong)
        ticks = health.control_loop.ticks if health.control_loop else 0
        most = ticks * self._evidence.settings.duckboard.selftest.max_loss_percent / 100
        for device, count in (health.bus.read_errors or {}).items():
            if count > max(most, _LEAST_LOSSES) and device.isdecimal():
                yield self.loses_replies(int(device), count, ticks)
        if (test := self.selftest) and not test.ok:
            failed = [each for each in test.findings if each.severity == FAILED]
            yield finding(
                "selftest.failed",
                f"the last self-test failed: {'; '.join(each.message for each in failed)}",
                expected="a self-test with no fault",
                found=f"{len(failed)} at {test.finished_at}",
                fix="; ".join([*dict.fromkeys(each.repair for each in failed), "then test again"]),
            )

    def loses_replies(self, device_id: int, lost: int, asked: int) -> Finding:
        return finding(
            "servos.loses_replies",
            f"{robot.device_name(device_id)} loses replies",
            expected="a few lost replies a minute",
            found=f"{lost} of {asked} were lost",
            fix="wiggle the cables to find the bad one",
            command=self._evidence.servo_command("watch"),
        )

    def _setting(self, id: str, wrong: Sequence[ServoSetting], **fields: object) -> Finding:
        first = max(wrong, key=lambda each: each.blocks_enable)
        alike = [each.servo_id for each in wrong if each.register == first.register]
        names = ", ".join(map(robot.device_name, alike))
        where = "every servo" if len(alike) == robot.JOINT_COUNT else names
        return finding(
            id,
            f"another {first.register} in {where}: {first.consequence}",
            expected=", ".join(dict.fromkeys(f"{e.register} {e.expected}" for e in wrong)),
            found=", ".join(dict.fromkeys(f"{e.register} {e.found}" for e in wrong)),
            fix="support the robot, and write the right settings",
            command=self._evidence.servo_command("fix"),
            **fields,
        )
