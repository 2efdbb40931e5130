"""The self-test, step by step."""

import contextlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from duckboard.bodies.body import BodyFault, Floats
from duckboard.bodies.bus.calibration import usable_calibration
from duckboard.bodies.bus.survey import Survey
from duckboard.errors import Fault
from duckboard.servos import by_hand, imu_test, inspection
from duckboard.servos.bench import SETTLED_RAD, Bench, Stopped, maybe_powered
from duckboard.servos.by_hand import joint_of
from duckboard.servos.judging import Judge, battery_figures, battery_findings
from duckboard.servos.results import (
    WARNING,
    BatteryFigures,
    Finding,
    JointFigures,
    Selftest,
    finding,
    last_selftest,
    none_failed,
    save_selftest,
)
from duckboard.servos.sweep import End, Sweep, figures, sweep_joint

PLAN = (
    "Hang the robot by its trunk, with its feet off the ground, and lower its head by hand.",
    "Every joint will go limp at once. Later each will move alone, by 15 to 30 degrees, at a low",
    "gain and with its light on. Ctrl-C ends the test, and torque is off afterwards.",
)


def run_selftest(bench: Bench, state_dir: Path, guided: bool) -> Selftest:
    """Nothing changes until the technician agrees. After that, every way out cuts torque."""
    for line in PLAN:
        bench.technician.tell(line)
    if guided:
        bench.require_consent("Are the feet off the ground, and shall it begin?")
    test, finished = _Run(bench, state_dir, guided), False
    try:
        test.run()
        finished = True
    except (Stopped, BodyFault) as fault:
        test.findings.append(finding("unfinished", None, str(fault), fault.found, fault.fix))
    finally:
        test.findings[:0] = maybe_powered(bench.cut_torque())
    result = test.result()
    if finished:
        try:
            save_selftest(state_dir, result)
        except OSError as error:
            what, repair = "this test was not saved", "use sudo, or another --state-dir"
            test.findings.append(finding("not_saved", None, what, str(error), repair, WARNING))
    return test.result()


class _Run:
    def __init__(self, bench: Bench, state_dir: Path, guided: bool) -> None:
        self.bench, self.state_dir, self.guided = bench, state_dir, guided
        self.limits, self.tell = bench.limits, bench.technician.tell
        self.findings: list[Finding] = []
        self.joints: dict[str, JointFigures] = {}
        self.loss_percent: dict[int, float] = {}
        self.battery: BatteryFigures | None = None
        self._hung: Floats | None = None
        """Gravity as the joints began to move, where the IMU lives."""

    def result(self) -> Selftest:
        return Selftest(
            ok=none_failed(self.findings),
            finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
            guided=self.guided,
            findings=self.findings,
            joints=self.joints,
            loss_percent={str(i): round(lost, 1) for i, lost in self.loss_percent.items()},
            battery=self.battery,
        )

    def run(self) -> None:
        bench = self.bench
        bench.calibration, warning = usable_calibration(self.state_dir)
        if warning:
            what, repair = "the calibration is not used", "run `duckboard calibrate`"
            self.findings.append(finding("calibration", None, what, warning.text, repair, WARNING))
        bench.cut_torque()
        found = self._inspect()
        imu_lives = found.imu and self._imu_lives()
        movements: by_hand.Movements = {}
        with self._unless_nobody_answers():
            if self.guided and found.servos:
                movements = by_hand.ask_for_each_joint(bench, list(found.servos))
        swapped = self._check_ids(found, movements)
        for servo in found.servos.values():
            self.findings += inspection.setting_findings(bench, servo, servo.id in swapped)
        with self._unless_nobody_answers():
            if self.guided and imu_lives:
                self.findings += imu_test.tipping_findings(bench)
            if self.guided and found.servos:
                bench.ask("Hang the robot level again and let go of it, then press Enter.")
        if imu_lives:
            self._hung = imu_test.gravity_now(bench)
            if not self.guided:
                self.findings += imu_test.askew_findings(self._hung)
        sound = self._move([i for i in inspection.safe_to_power(found) if i not in swapped])
        with self._unless_nobody_answers():
            for servo_id in sound:
                if servo_id in movements and servo_id not in movements[servo_id]:
                    self.findings.append(self._loose_or_unchecked(servo_id))

    @contextlib.contextmanager
    def _unless_nobody_answers(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            self.guided = False
            what, repair = "the steps by hand were left out", "run the test from a terminal"
            self.findings.append(finding("unchecked", None, what, "input ended", repair, WARNING))

    def _inspect(self) -> Survey:
        self.tell("Counting lost replies, and reading the settings...")
        counts, most = inspection.count_losses(self.bench), self.limits.max_loss_percent
        self.loss_percent = counts.percent()
        self.findings += inspection.link_findings(counts, most)
        # A servo that may not hear "torque off" is never powered.
        reliable = [each for each, lost in self.loss_percent.items() if lost <= most]
        found = inspection.read_servos(self.bench, reliable)
        self.findings += inspection.fast_read_findings(self.bench, found)
        return found

    def _imu_lives(self) -> bool:
        dead = list(imu_test.liveness_findings(self.bench))
        self.findings += dead
        return not dead

    def _check_ids(self, found: Survey, movements: by_hand.Movements) -> set[int]:
        """What the hand showed, and else what a knee's homing offset betrays."""
        ids = by_hand.wrong_ids(movements)
        self.findings += by_hand.swap_findings(ids)
        suspects = {i for pair in found.swapped_with_knees for i in pair}
        suspects -= {*ids, *(asked for asked, moved in movements.items() if asked in moved)}
        if fault := found.swap_fault():
            what = "seems to have another joint's id"
            for servo_id in sorted(suspects):
                self.findings.append(finding("swapped", servo_id, what, str(fault), fault.fix))
        return {*ids, *suspects}

    def _move(self, servo_ids: list[int]) -> list[int]:
        """Returns those that moved soundly."""
        last: Mapping[str, JointFigures] = {}
        with contextlib.suppress(Fault):  # this test replaces a file that is damaged
            last = test.joints if (test := last_selftest(self.state_dir)) else {}
        judge = Judge(self.limits, self.joints, last)
        sweeps = {servo_id: self._sweep(servo_id, servo_ids) for servo_id in servo_ids}
        for servo_id, sweep in sweeps.items():
            # A touch, a toppling head or a stall can spoil one sweep. A jam is not pressed twice.
            if sweep.end in (End.DONE, End.RAN_AWAY) and judge.finding(servo_id, sweep):
                sweeps[servo_id] = self._sweep(servo_id, servo_ids)
        verdicts = {servo_id: judge.finding(servo_id, sweep) for servo_id, sweep in sweeps.items()}
        self.findings += filter(None, verdicts.values())
        self.battery = battery_figures([each for s in sweeps.values() for each in s.readings])
        if self.battery:
            self.findings += battery_findings(self.battery, self.limits)
        return [servo_id for servo_id, verdict in verdicts.items() if not verdict]

    def _sweep(self, servo_id: int, servo_ids: list[int]) -> Sweep:
        self.tell(f"Moving {joint_of(servo_id)}...")
        self.bench.when_still(lambda: self.bench.angles(servo_ids), SETTLED_RAD)
        sweep = sweep_joint(self.bench, servo_id)
        if self._hung is not None:
            imu_test.require_still_hanging(self.bench, self._hung)
        self.joints[joint_of(servo_id)] = figures(sweep)
        return sweep

    def _loose_or_unchecked(self, servo_id: int) -> Finding:
        evidence = "its motor turns, but its servo saw no movement by hand"
        if self.bench.confirm(f"Did {joint_of(servo_id)} really turn in your hand?"):
            repair = "tighten its horn's screw, or replace the horn; then run `duckboard calibrate`"
            return finding("loose", servo_id, "is loose on its servo", evidence, repair)
        what = "was not checked by hand"
        return finding("unchecked", servo_id, what, evidence, "run the test again", WARNING)
