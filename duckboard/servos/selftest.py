"""The self-test, step by step."""

import contextlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from duckboard import robot
from duckboard.bodies.body import BodyFault, Floats
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.calibration import usable_calibration
from duckboard.servos import by_hand, imu_test
from duckboard.servos.bench import SETTLED_RAD, Bench, Stopped, maybe_powered
from duckboard.servos.findings import WARNING, ServoFinding, Step, finding, none_failed
from duckboard.servos.inspection import Inspection, inspect
from duckboard.servos.judge import Condition, judge
from duckboard.servos.measures import measure_battery, measure_joint
from duckboard.servos.record import (
    Battery,
    Measures,
    Selftest,
    in_step,
    selftest_file,
    sound_joints,
)
from duckboard.servos.sweep import End, Sweep, sweep_joint
from duckboard.servos.wear import Comparison, sag_findings, worn

PLAN = (
    "Hang the robot by its trunk, with its feet off the ground, and lower its head by hand.",
    "Every joint will go limp at once. Later each will move alone, by 15 to 60 degrees, with its",
    "light on: slowly, then in a second's shake. Ctrl-C ends the test, and leaves torque off.",
)


def run_selftest(bench: Bench, state_dir: Path, guided: bool) -> Selftest:
    """Nothing changes until the technician agrees. After that, every way out cuts torque."""
    for line in PLAN:
        bench.technician.tell(line)
    if guided:
        bench.require_consent("Are the feet off the ground, and shall it begin?")
    file = selftest_file(state_dir)
    stored = file.recover()
    test, finished = _Run(bench, stored.value or Selftest(ok=True), guided), False
    try:
        test.run(state_dir)
        finished = True
    except (Stopped, BodyFault) as fault:
        test.findings.append(finding("unfinished", None, str(fault), fault.found, fault.fix))
    finally:
        test.findings[:0] = maybe_powered(bench.cut_torque())
    if stored.fault:
        what = "the last test cannot be read" + (
            "" if stored.writable else ", so this is not saved"
        )
        name = "unreadable" if stored.writable else "not_saved"
        test.warn(name, what, str(stored.fault), stored.fault.fix)
    # What a test found before it was cut short must not be forgotten.
    if stored.writable and (finished or any(each.step and each.failed for each in test.findings)):
        try:
            file.write(test.result(for_the_record=True))
        except OSError as error:
            repair = "use sudo, or another --state-dir"
            test.warn("not_saved", "this test was not saved", str(error), repair)
    return test.result()


def safe_to_power(inspected: Inspection, findings: Iterable[ServoFinding]) -> list[int]:
    """Those that will go where they are told, and take no other servo with them."""
    servos = inspected.survey.servos.values()
    shadowed = {servo.table[xl330.SECONDARY_ID] for servo in servos}
    unfit = {each.joint for each in findings if each.failed and each.id != "wrong_setting"}
    unfit |= {each.joint for each in findings if each.unsafe}
    return [
        servo.id
        for servo in servos
        if servo.id not in shadowed and robot.joint_name(servo.id) not in unfit
    ]


class _Run:
    def __init__(self, bench: Bench, last: Selftest, guided: bool) -> None:
        self.bench, self.last, self.guided = bench, last, guided
        self.limits, self.tell = bench.limits, bench.technician.tell
        self.findings: list[ServoFinding] = []
        self.joints: dict[str, Measures] = {}
        self.loss_percent: dict[int, float] = {}
        self.battery: Battery | None = None
        self._repeated: set[tuple[Step, str | None]] = set()
        """Each step that came to a verdict, with its joint."""
        self._hung: Floats | None = None
        """Gravity as the joints began to move, where the IMU lives."""

    def result(self, for_the_record: bool = False) -> Selftest:
        """The call to cut the power is for the person at the bench, and would mislead later."""
        own = [e for e in self.findings if not (for_the_record and e.id == "torque_unknown")]
        new = {(each.id, each.joint, each.step) for each in self.findings}
        standing = self.last.standing(self._repeated)
        findings = *own, *(e for e in standing if (e.id, e.joint, e.step) not in new)
        return Selftest(
            ok=none_failed(findings),
            finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
            guided=self.guided,
            findings=findings,
            joints=self.joints,
            loss_percent={str(i): round(lost, 1) for i, lost in self.loss_percent.items()},
            battery=self.battery,
            baseline=self.last.baseline | sound_joints(findings, self.joints),
        )

    def warn(self, id: str, message: str, evidence: str, repair: str) -> None:
        self.findings.append(finding(id, None, message, evidence, repair, WARNING))

    def run(self, state_dir: Path) -> None:
        bench = self.bench
        bench.calibration, fault = usable_calibration(state_dir)
        if fault:
            self.warn("calibration", "the calibration is not used", str(fault), fault.fix)
        bench.cut_torque()
        self.tell("Counting lost replies, and reading the settings...")
        inspected = inspect(bench.wire, bench.settings, bench.calibration, bench.pause)
        condition = inspected.condition
        self.loss_percent = dict.fromkeys(condition.missing, 100.0)
        self.loss_percent |= {i: 100 * lost / n for i, (lost, n) in condition.losses.items()}
        # A servo that may not hear "torque off" is never powered.
        most = self.limits.max_loss_percent
        reliable = [i for i in robot.SERVO_IDS if self.loss_percent.get(i, 100) <= min(most, 99)]
        movements: by_hand.Movements = {}
        with self._unless_nobody_answers():
            if self.guided and reliable:
                movements = by_hand.ask_for_each_joint(bench, reliable)
        at_rest = judge(self._check_ids(condition, movements), bench.settings)
        self.findings += at_rest
        imu_lives = bool(inspected.gravity) and all(each.id != "imu_frozen" for each in at_rest)
        with self._unless_nobody_answers():
            if self.guided and imu_lives:
                tipped = list(imu_test.tipping_findings(bench))
                self._conclude("tipping", None, tipped)
            if self.guided and reliable:
                bench.ask("Hang the robot level again and let go of it, then press Enter.")
        if imu_lives:
            self._hung = imu_test.gravity_now(bench)
            if not self.guided:
                self.findings += imu_test.askew_findings(self._hung)
        unfit = [*at_rest, *(each for each in self.findings if each.id == "swapped")]
        sound = self._move([i for i in safe_to_power(inspected, unfit) if i in reliable])
        with self._unless_nobody_answers():
            for servo_id in sound:
                if servo_id in movements and servo_id not in movements[servo_id]:
                    self._ask_if_loose(servo_id)

    @contextlib.contextmanager
    def _unless_nobody_answers(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            self.guided = False
            what, repair = "the steps by hand were left out", "run the test from a terminal"
            self.warn("unchecked", what, "input ended", repair)

    def _conclude(self, step: Step, servo_id: int | None, found: Iterable[ServoFinding]) -> None:
        """A step that could not tell clears nothing."""
        found = list(found)
        self.findings += (e if e.id == "unchecked" else in_step(step, e) for e in found)
        if all(each.id != "unchecked" for each in found):
            self._repeated.add((step, robot.joint_name(servo_id) if servo_id else None))

    def _check_ids(self, condition: Condition, movements: by_hand.Movements) -> Condition:
        """What a hand has shown counts for more than what a knee's homing offset suggests."""
        ids = by_hand.wrong_ids(movements)
        right = {asked for asked, moved in movements.items() if asked in moved}
        for servo_id in sorted(right | ids.keys()):
            swapped = [by_hand.swap_finding(servo_id, ids)] if servo_id in ids else []
            self._conclude("hand", servo_id, swapped)
        suspects = condition.suspects - right - ids.keys()
        return replace(condition, suspects=frozenset(suspects), misplaced=frozenset(ids))

    def _move(self, servo_ids: list[int]) -> list[int]:
        """Returns those that moved soundly."""
        sweeps = {servo_id: self._sweep(servo_id, servo_ids) for servo_id in servo_ids}
        for servo_id, sweep in sweeps.items():
            # A touch, a toppling head or a stall can spoil one sweep. A jam is not pressed twice.
            if sweep.end in (End.DONE, End.RAN_AWAY) and self._verdict(sweep):
                sweeps[servo_id] = self._sweep(servo_id, servo_ids)
        verdicts = {servo_id: self._verdict(sweep) for servo_id, sweep in sweeps.items()}
        for servo_id, verdict in verdicts.items():
            self._conclude("sweep", servo_id, [verdict] if verdict else [])
        self.battery = measure_battery(list(sweeps.values()))
        if self.battery and self.battery.ohms is not None:
            self._conclude("battery", None, sag_findings(self.battery, self.limits))
        return [i for i, verdict in verdicts.items() if not (verdict and verdict.failed)]

    def _sweep(self, servo_id: int, servo_ids: list[int]) -> Sweep:
        self.tell(f"Moving {robot.joint_name(servo_id)}...")
        self.bench.when_still(lambda: self.bench.angles(servo_ids), SETTLED_RAD)
        angles = self.bench.angles(servo_ids).tolist()
        hanging = dict(zip(map(robot.joint_name, servo_ids), angles, strict=True))
        sweep = sweep_joint(self.bench, servo_id, hanging)
        if self._hung is not None:
            imu_test.require_still_hanging(self.bench, self._hung)
        self.joints[robot.joint_name(servo_id)] = measure_joint(sweep)
        return sweep

    def _verdict(self, sweep: Sweep) -> ServoFinding | None:
        if sweep.end is End.DONE:
            return Comparison(self.limits, self.joints, self.last.baseline).judge(sweep.servo_id)
        own = self.joints[robot.joint_name(sweep.servo_id)]
        evidence = f"it moved {own.travel_rad:.2f} rad at up to {own.peak_ma:.0f} mA"
        return worn("reversed" if sweep.end is End.RAN_AWAY else "jammed", sweep.servo_id, evidence)

    def _ask_if_loose(self, servo_id: int) -> None:
        joint = robot.joint_name(servo_id)
        evidence = "its motor turns, but its servo saw no movement by hand"
        if self.bench.confirm(f"Did {joint} really turn in your hand?"):
            found = worn("loose", servo_id, evidence)
        else:
            message, repair = f"{joint} was not checked by hand", "run `duckboard selftest` again"
            found = finding("unchecked", servo_id, message, evidence, repair, WARNING)
        self._conclude("hand", servo_id, [found])
