"""The real robot: 15 servos and the IMU board on one Dynamixel bus."""

import math
import struct
from collections import Counter
from collections.abc import Sequence

import numpy as np

from duckboard import robot
from duckboard.bodies.body import (
    BodyFault,
    BusStatus,
    Floats,
    Identity,
    Sample,
    Vitals,
    WrongSetting,
)
from duckboard.bodies.bus import xl330
from duckboard.bodies.bus.calibration import Calibration
from duckboard.bodies.bus.imu import BLOCK, Imu
from duckboard.bodies.bus.port import (
    CHECK_CABLES,
    TIMEOUT_S,
    BusPort,
    PortFault,
    ReplyFault,
    reboot_servos,
)
from duckboard.bodies.bus.servo import Need
from duckboard.bodies.bus.survey import Survey, imu_fast_read_fault, roll_call
from duckboard.bodies.bus.xl330 import FIRMWARE_WITH_SWITCH, ImpactGuard

_SERVOS = list(robot.SERVO_IDS)
_DEVICES = [robot.IMU_ID, *_SERVOS]
_MOTION = np.dtype([("pwm", "<i2"), ("current", "<i2"), ("velocity", "<i4"), ("position", "<i4")])
_SUPPLY = struct.Struct("<HB")  # voltage, temperature
_STATUS = struct.Struct("<B5xB")  # torque enable, hardware error
_GAINS = struct.Struct("<3H")  # D, I, P

_JOINT_VALUES = 3 * robot.JOINT_COUNT
_SCALES = np.repeat([xl330.RAD_PER_COUNT, xl330.RAD_S_PER_COUNT, 1.0], robot.JOINT_COUNT)
# Goals are truncated to counts, and rounding error would put a measured angle one count lower.
_NUDGE_RAD = 1e-9
# Count 4095. A servo ignores a goal past it, and π itself is 4096.
_HIGHEST_RAD = math.pi - xl330.RAD_PER_COUNT / 2
_VOLTS_SMOOTHING = 0.1
_SAMPLES_BETWEEN_PWM_WRITES = 10


class PwmLimit:
    """Keeps a charged battery from driving the motors past their rated voltage."""

    def __init__(self) -> None:
        self._volts = 0.0
        self._samples = 0

    def measure(self, volts: float) -> int | None:
        """Takes one sample a second, and gives the Goal PWM when it is time to write one."""
        self._volts += (volts - self._volts) * (_VOLTS_SMOOTHING if self._samples else 1)
        due = self._samples % _SAMPLES_BETWEEN_PWM_WRITES == 0
        self._samples += 1
        return round(xl330.FULL_PWM * min(1, xl330.RATED_VOLTS / self._volts)) if due else None


class BusBody:
    kind = "bus"
    real = True

    def __init__(
        self,
        port: str,
        *,
        fast_sync_read: bool,
        board: str,
        guard: ImpactGuard | None = None,
        limit_pwm: bool = False,
        calibration: Calibration | None = None,
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        calibration = calibration or Calibration()
        offsets = np.array([calibration.offsets_rad[joint] for joint in robot.JOINT_NAMES])
        # The offsets join constants that the tick applies anyway, and so cost it nothing.
        self._zeros = np.concatenate([math.pi + offsets, np.zeros(2 * robot.JOINT_COUNT)])
        self._goal_shifts = offsets + _NUDGE_RAD
        self.bus_status = BusStatus()
        self._guard = guard
        self._pwm_limit = PwmLimit() if limit_pwm else None
        self._wire = BusPort(port, fast_sync_read=fast_sync_read, timeout_s=timeout_s)
        self._imu = Imu(board, calibration.imu_tilt_deg.roll, calibration.imu_tilt_deg.pitch)
        self._raw = memoryview(bytearray(BLOCK.size * len(_DEVICES)))
        motion = np.frombuffer(self._raw, _MOTION, offset=BLOCK.size)
        self._counts = motion["position"], motion["velocity"], motion["current"]
        self._shutdown_masks = dict.fromkeys(_SERVOS, 0)
        self._has_read = False
        self._spinning: list[int] = []
        self._torque_on = False
        self._gain: int | None = None

    @property
    def pseudo_terminal(self) -> bool:
        return self._wire.pseudo_terminal

    def connect(self) -> tuple[WrongSetting, ...]:
        found = self._call_roll()
        self._remember(found)
        if not found.imu:
            self._imu.distrust()
        if fault := found.missing_fault():
            raise fault
        if self._wire.fast_sync_read:
            if fault := found.firmware_fault():
                raise fault
            if not self._has_read and (fault := imu_fast_read_fault(self._wire)):
                raise fault
        if any(servo.goal_pwm != self._goal_pwm for servo in found.servos.values()):
            self._write_goal_pwm()
        return found.wrong_settings

    def read(self, sample: Sample) -> None:
        try:
            blocks = self._wire.sync_read(_DEVICES, xl330.PRESENT_PWM, BLOCK.size)
        except ReplyFault as fault:
            if fault.device_id is not None:
                status = self.bus_status
                status.read_errors = status.read_errors + Counter([fault.device_id])
            raise
        self._has_read = True
        self._raw[:] = blocks
        sample.positions[:], sample.velocities[:], sample.currents_ma[:] = self._counts
        joints = sample.values[:_JOINT_VALUES]
        joints *= _SCALES
        joints -= self._zeros
        np.absolute(sample.currents_ma, sample.currents_ma)
        imu = self._imu
        sample.values[_JOINT_VALUES:] = imu.decode(blocks[: BLOCK.size])
        sample.has_currents = True
        sample.imu_ready = imu.ready
        sample.imu_frozen = imu.frozen
        sample.stale_blocks = imu.stale_blocks
        sample.consecutive_stale_blocks = imu.consecutive_stale_blocks

    def read_vitals(self) -> Vitals:
        supplies = self._read_each(xl330.INPUT_VOLTAGE, _SUPPLY).values()
        counts = [count for count, _ in supplies if count]
        volts = sum(counts) / len(counts) * xl330.VOLTS_PER_COUNT if counts else None
        if volts and self._pwm_limit and (limit := self._pwm_limit.measure(volts)):
            self.bus_status.goal_pwm = limit if limit < xl330.FULL_PWM else None
            self._write_goal_pwm()
        troubles = {}
        for servo_id, (torque, status) in self._read_each(xl330.TORQUE_ENABLE, _STATUS).items():
            if status and (errors := xl330.name_errors(status, self._shutdown_masks[servo_id])):
                troubles[servo_id] = errors
            elif self._torque_on and not torque:  # as after a brown-out or a loose cable
                troubles[servo_id] = (robot.LOST_TORQUE,)
        return Vitals(volts, tuple(float(celsius) for _, celsius in supplies), troubles)

    def write(self, targets: Floats) -> None:
        angles = (targets + self._goal_shifts).tolist()
        # One cheap test passes nearly every pose, and no pose with a NaN.
        if not math.hypot(*angles) < _HIGHEST_RAD:
            angles = _within_travel(angles)
        self._wire.write_goals(angles)

    def set_gain(self, gain: int) -> None:
        self._gain = gain = min(max(int(gain), 0), xl330.MAX_GAIN)
        self._wire.write_all(xl330.POSITION_D_GAIN, _GAINS.pack(0, 0, gain))
        stored = self._read_each(xl330.POSITION_D_GAIN, _GAINS)
        if deaf := [servo_id for servo_id, gains in stored.items() if gains != (0, 0, gain)]:
            raise _not_taken(f"gain {gain}", ", ".join(map(robot.device_name, deaf)), CHECK_CABLES)

    def set_torque(self, on: bool) -> None:
        if on:
            if self._spinning:
                raise _not_in_position_mode(self._spinning)
            self._restore_ram()
        self._wire.write_all(xl330.TORQUE_ENABLE, bytes([on]))
        self._torque_on = on
        names, fix = [], CHECK_CABLES
        for servo_id, (torque, status) in self._read_each(xl330.TORQUE_ENABLE, _STATUS).items():
            if bool(torque) != on:
                names.append(robot.device_name(servo_id))
                if errors := xl330.name_errors(status, self._shutdown_masks[servo_id]):
                    names[-1] += f" with {' and '.join(errors)} latched"
                    fix = "stop the agent and run `duckboard servo reboot`"
        if names:
            raise _not_taken(f"torque {'on' if on else 'off'}", ", ".join(names), fix)

    def reboot(self, servo_ids: Sequence[int]) -> None:
        reboot_servos(self._wire, servo_ids)
        self._restore_ram()

    def close(self) -> None:
        self._wire.close()

    def _restore_ram(self) -> None:
        """A servo that has restarted has twice the usual gain, all its PWM and no guard."""
        if self.bus_status.goal_pwm:
            self._write_goal_pwm()
        servos = self.bus_status.servos.items()
        if ids := [i for i, identity in servos if identity.firmware == FIRMWARE_WITH_SWITCH]:
            self._wire.write_each(ids, xl330.GUARD_SWITCH, bytes([self._guard is not None]))
        if self._gain is not None:
            self._wire.write_all(xl330.POSITION_D_GAIN, _GAINS.pack(0, 0, self._gain))

    @property
    def _goal_pwm(self) -> int:
        return self.bus_status.goal_pwm or xl330.FULL_PWM

    def _write_goal_pwm(self) -> None:
        self._wire.write_all(xl330.GOAL_PWM, self._goal_pwm.to_bytes(2, "little"))

    def _remember(self, found: Survey) -> None:
        status, servos = self.bus_status, found.servos.values()
        identities = {servo.id: Identity(servo.model, servo.firmware) for servo in servos}
        status.servos = status.servos | identities
        status.motion_settings = found.differences(Need.MOTION, self._guard)
        status.protection_settings = found.differences(Need.PROTECTION, self._guard)
        self._shutdown_masks |= {servo.id: servo.table[xl330.SHUTDOWN] for servo in servos}
        self._spinning = [servo.id for servo in servos if servo.spins]

    def _call_roll(self) -> Survey:
        try:
            return roll_call(self._wire)
        except PortFault:
            self._imu.distrust()
        self._wire.open()
        return roll_call(self._wire)

    def _read_each(self, address: int, layout: struct.Struct) -> dict[int, tuple[int, ...]]:
        blocks = self._wire.sync_read(_SERVOS, address, layout.size)
        return dict(zip(_SERVOS, layout.iter_unpack(blocks), strict=True))


def _within_travel(angles: list[float]) -> list[float]:
    if not all(map(math.isfinite, angles)):
        raise BodyFault(
            "refused to write a target that is not finite",
            expected="15 finite angles",
            found=str(angles),
            fix="report this as a bug: the controller should have held the pose",
        )
    return [min(max(angle, -math.pi), _HIGHEST_RAD) for angle in angles]


def _not_in_position_mode(servo_ids: list[int]) -> BodyFault:
    names = ", ".join(map(robot.device_name, servo_ids))
    return BodyFault(
        f"torque stays off, since {names} would spin: its operating mode is wrong",
        expected="position control in every servo",
        found=f"current, velocity or PWM control in {names}",
        fix="stop the agent and run `duckboard servo fix`",
    )


def _not_taken(what: str, servos: str, fix: str) -> BodyFault:
    return BodyFault(
        f"{what} was not taken by {servos}",
        expected=f"{what} in every servo",
        found=f"another value in {servos}",
        fix=fix,
    )
