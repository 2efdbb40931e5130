"""The one object that reads the body and writes to its motors."""

import threading
from collections import deque
from collections.abc import Callable

from duckboard import robot
from duckboard.bodies.body import Body, BodyFault, BusStatus, Floats, Sample, Vitals, WrongSetting
from duckboard.control.controller import Torque
from duckboard.control.phases import PhaseEvent

COAST_TICKS = 3
_RETRY_S = 1.0
# A body that was just lost is asked more often, or the shortest gap would last a whole second.
_HURRIED_RETRY_S, _HURRIED_RETRIES = 0.1, 10
RECENT_READS = 250
_QUICK_TRIES = 3
_TICKS_BETWEEN_TRIES = 50


class _Retries:
    """What a servo refuses is sent again at once, then rarely: a try can cost 30 ms."""

    def __init__(self, on_fault: Callable[[BodyFault], None]) -> None:
        self._on_fault = on_fault
        self.fault: BodyFault | None = None
        """Set once the quick tries are used up."""
        self._ticks = 0

    def reset(self) -> None:
        self.fault, self._ticks = None, 0

    def attempt(self, send: Callable[[], None], *, urgent: bool = False) -> None:
        self._ticks += 1
        if not urgent and self._ticks > _QUICK_TRIES and self._ticks % _TICKS_BETWEEN_TRIES:
            return
        try:
            send()
        except BodyFault as fault:
            self._on_fault(fault)
            self.fault = fault if self._ticks >= _QUICK_TRIES else None
        else:
            self.reset()


class Motors:
    """The tick has the body while `linked`; otherwise the reconnect thread has it."""

    def __init__(self, body: Body) -> None:
        self.kind, self.real = body.kind, body.real
        self.linked = False
        self.fault: BodyFault | None = None
        """Why the body does not answer, once the reconnect thread has asked."""
        self.last_error: BodyFault | None = None
        self.alarm: tuple[PhaseEvent, str] | None = None
        """What the tick must tell the controller."""
        self.wrong_settings: tuple[WrongSetting, ...] = ()
        self.bus_status = body.bus_status or BusStatus()
        self.vitals: Vitals | None = None
        self.consecutive_errors = 0
        self.lost_reads = 0
        self.startup_failures = 0
        self.torque_on: bool | None = None
        self.rebooting: set[int] = set()
        """The tick only adds to it, and the reconnect thread only takes away."""
        self.gain_retries, self.torque_retries = _Retries(self._note), _Retries(self._note)
        self._body = body
        self._gain: int | None = None
        self._gain_tried: int | None = None
        self._order: Torque | None = None
        self._delivered: Torque | None = None
        self._reads = 0
        self._lost_at: deque[int] = deque(maxlen=RECENT_READS)
        self._hurried_retries = 0
        self._sensed = False
        self._closing = False
        self._wake = threading.Event()

    @property
    def on_a_robot(self) -> bool:
        """Whether this machine is the robot's own board."""
        return self.real and not self._body.pseudo_terminal

    @property
    def retry_s(self) -> float:
        """The wait before a body that did not answer is asked again."""
        return _HURRIED_RETRY_S if self._hurried_retries else _RETRY_S

    def recent_losses(self) -> tuple[int, int]:
        """How many of the recent reads failed, and how many were made since the first of those."""
        reads = self._reads
        lost = [read for read in self._lost_at.copy() if read > reads - RECENT_READS]
        return len(lost), reads - lost[0] + 1 if lost else 0

    def read(self, sample: Sample) -> bool:
        """Whether `sample` may be acted on: it is new, or recent enough to coast on."""
        if not self.linked:
            return False
        self._reads += 1
        try:
            self._body.read(sample)
        except BodyFault as fault:
            self.last_error = fault
            self.consecutive_errors += 1
            self.lost_reads += 1
            self._lost_at.append(self._reads)
            self._sensed = self._sensed and self.consecutive_errors <= COAST_TICKS
        else:
            self.consecutive_errors, self._sensed = 0, True
        return self._sensed

    def read_vitals(self) -> Vitals | None:
        # A second timeout in one tick would only slow the loop further.
        if not self.linked or self.consecutive_errors:
            return None
        try:
            self.vitals = self._body.read_vitals()
        except BodyFault as fault:
            self.last_error = fault
            return None
        # Such a servo has cut its own torque. Only the mouth is not needed to walk.
        limp = self.vitals.hardware_errors.keys() - {robot.SERVO_IDS[robot.MOUTH]}
        if limp and self._order is self._delivered:
            self.alarm = PhaseEvent.SERVO_LIMP, ", ".join(map(robot.device_name, sorted(limp)))
        return self.vitals

    def write(self, targets: Floats | None, gain: int, torque: Torque | None) -> None:
        if torque is not self._order:
            self._take_order(torque)
        if not self.linked:
            return
        pending = torque if torque is not self._delivered else None
        if pending and not pending.on:
            self.torque_retries.attempt(self._cut_torque_if_asked)
        if targets is not None:
            if gain != self._gain:
                self._change_gain(gain)
            try:
                self._body.write(targets)
            except BodyFault as fault:
                self.last_error = fault
            else:
                # After the targets, or the servos would leap to their last goal.
                if pending and pending.on and self._sensed and not self.rebooting:
                    self._give_torque()
        if not self._sensed or self.rebooting:
            self.linked = self._sensed = False
            self._wake.set()

    def keep_connected(self) -> None:
        """The reconnect thread: find the body at startup, and whenever the tick has lost it."""
        while not self._closing:
            self._wake.clear()
            if not self.linked:
                self.reconnect()
            if not self._closing:
                self._wake.wait(self.retry_s if self.fault else None)

    def reconnect(self) -> None:
        for errand in (self._cut_torque_if_asked, self._reboot_if_asked):
            try:
                errand()
            except BodyFault as fault:
                self.last_error = fault
        try:
            bus_settings = self._body.connect()
        except BodyFault as fault:
            self.fault, self.vitals = fault, None
            # The hurried tries count as one, so that the count is also the seconds waited.
            self.startup_failures = 1 if self._hurried_retries else self.startup_failures + 1
            self._hurried_retries = max(0, self._hurried_retries - 1)
            return
        self.wrong_settings = (*bus_settings, *self.bus_status.motion_settings)
        if not self.real:
            self._delivered = None  # a simulator that restarted has forgotten its torque
        for setting in self.wrong_settings:
            if setting.blocks_enable:
                self.alarm = PhaseEvent.SERVO_UNFIT, str(setting)
        self.fault = self._gain = None
        self.startup_failures, self._hurried_retries = 0, _HURRIED_RETRIES
        self.gain_retries.reset()
        self.torque_retries.reset()
        self.linked = True

    def stop_reconnecting(self) -> None:
        self._closing = True
        self._wake.set()

    def _note(self, fault: BodyFault) -> None:
        self.last_error = fault

    def _take_order(self, torque: Torque | None) -> None:
        before, self._order = self._order, torque
        if torque:
            self.torque_retries.reset()
            self.rebooting.update(torque.reboot)
        else:
            if before is not self._delivered:
                self.torque_on = None  # some servos may have taken it
            self._delivered = None
        if not self.linked:
            self._wake.set()

    def _cut_torque_if_asked(self) -> None:
        order = self._order
        if order and order is not self._delivered and not order.on:
            self._body.set_torque(False)
            self._delivered, self.torque_on = order, False

    def _reboot_if_asked(self) -> None:
        if servo_ids := sorted(self.rebooting.copy()):
            try:
                self.vitals = None
                self._body.reboot(servo_ids)
            finally:
                self.rebooting.difference_update(servo_ids)

    def _give_torque(self) -> None:
        def send() -> None:
            self._body.set_torque(True)
            self._delivered, self.torque_on = self._order, True

        self.torque_retries.attempt(send)
        # A policy must not drive a robot with a limp joint, nor torque come late.
        if fault := self.torque_retries.fault:
            self.alarm = PhaseEvent.SERVO_UNFIT, str(fault)

    def _change_gain(self, gain: int) -> None:
        def send() -> None:
            self._gain, self._gain_tried = None, gain  # some servos may take it, even if this fails
            self._body.set_gain(gain)
            self._gain = gain

        # One servo that refuses must not keep the others stiff in a fall.
        self.gain_retries.attempt(send, urgent=gain != self._gain_tried)
