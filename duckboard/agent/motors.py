"""The one object that reads the body and writes to its motors."""

import threading
from collections.abc import Callable

from duckboard.bodies.body import Body, BodyFault, Floats, Sample, Vitals, WrongSetting
from duckboard.control.commands import Order, Power
from duckboard.robot import MOUTH, SERVO_IDS

COAST_TICKS = 3
RETRY_S = 1.0
_QUICK_TRIES = 3
_TICKS_BETWEEN_TRIES = 50


class Motors:
    """The tick has the body while `linked`; otherwise the reconnect thread has it."""

    def __init__(self, body: Body, on_outage: Callable[[], None]) -> None:
        self.kind = body.kind
        self.real = body.real
        self.linked = False
        self.fault: BodyFault | None = None
        """Why the body does not answer, once the reconnect thread has asked."""
        self.last_error: BodyFault | None = None
        self.wrong_settings: tuple[WrongSetting, ...] = ()
        self.vitals: Vitals | None = None
        self.consecutive_errors = 0
        self.startup_failures = 0
        self.torque_on: bool | None = None
        self._body, self._on_outage = body, on_outage
        self._gain: int | None = None
        self._order: Order | None = None
        self._delivered: Order | None = None
        self._refusals = 0
        self._sensed = False
        self._closing = False
        self._wake = threading.Event()

    def read(self, sample: Sample) -> bool:
        """Whether `sample` may be acted on: it is new, or recent enough to coast on."""
        if not self.linked:
            return False
        try:
            self._body.read(sample)
        except BodyFault as fault:
            self.last_error = fault
            self.consecutive_errors += 1
            self._sensed = self._sensed and self.consecutive_errors <= COAST_TICKS
        else:
            self.consecutive_errors, self._sensed = 0, True
        return self._sensed

    def read_vitals(self, order_waits: Callable[[], bool]) -> Vitals | None:
        """An order that waits for the next tick may be the cure for a limp servo, so it stands."""
        # A second timeout in one tick would only slow the loop further.
        if not self.linked or self.consecutive_errors:
            return None
        try:
            self.vitals = self._body.read_vitals()
        except BodyFault as fault:
            self.last_error = fault
            return None
        # Such a servo has cut its own torque. Only the mouth is not needed to walk.
        limp = self.vitals.hardware_errors.keys() - {SERVO_IDS[MOUTH]}
        if self.real and limp and not order_waits():
            self._withdraw()
        return self.vitals

    def write(self, targets: Floats | None, gain: int, torque: Order | None) -> None:
        if torque is not self._order:
            self._order, self._refusals = torque, 0
            if not self.linked:
                self._wake.set()
        if not self.linked:
            return
        pending = torque.power if torque and torque is not self._delivered else None
        if pending is Power.RELAXED:
            self._insist(self._cut_torque_if_asked)
        if targets is not None:
            if gain != self._gain:
                self._insist(lambda: self._send_gain(gain))
            try:
                self._body.write(targets)
            except BodyFault as fault:
                self.last_error = fault
            else:
                # After the targets, or the servos would leap to their last goal.
                if pending and pending is not Power.RELAXED and self._sensed:
                    self._insist(self._give_torque)
        if not self._sensed:
            self.linked = False
            self._wake.set()

    def keep_connected(self) -> None:
        """The reconnect thread: find the body at startup, and whenever the tick has lost it."""
        while not self._closing:
            self._wake.clear()
            if not self.linked:
                self.reconnect()
            if not self._closing:
                self._wake.wait(RETRY_S if self.fault else None)

    def reconnect(self) -> None:
        try:
            self._cut_torque_if_asked()
        except BodyFault as fault:
            self.last_error = fault
        try:
            self.wrong_settings = self._body.connect()
        except BodyFault as fault:
            if self.fault and self.real:
                # Someone may have their hands in the robot by the time it answers again.
                self._withdraw()
            self.fault, self.vitals = fault, None
            self.startup_failures += 1
            return
        if not self.real:
            self._delivered = None  # a simulator that restarted has forgotten its torque
        if any(setting.blocks_enable for setting in self.wrong_settings):
            self._withdraw()
        self.fault = self._gain = None
        self.startup_failures = self._refusals = 0
        self.linked = True

    def stop_reconnecting(self) -> None:
        self._closing = True
        self._wake.set()

    def _cut_torque_if_asked(self) -> None:
        order = self._order
        if order and order is not self._delivered and order.power is Power.RELAXED:
            self._body.set_torque(False)
            self._delivered, self.torque_on = order, False

    def _give_torque(self) -> None:
        try:
            self._body.set_torque(True)
        except BodyFault:
            # A policy must not drive a robot with a limp joint, nor torque come late.
            if self._refusals + 1 >= _QUICK_TRIES and self.real:
                self._withdraw()
            raise
        self._delivered, self.torque_on = self._order, True

    def _send_gain(self, gain: int) -> None:
        self._body.set_gain(gain)
        self._gain = gain

    def _insist(self, send: Callable[[], None]) -> None:
        """What a servo refuses is sent again at once, then rarely: a try can cost 30 ms."""
        if self._refusals < _QUICK_TRIES or self._refusals % _TICKS_BETWEEN_TRIES == 0:
            try:
                send()
            except BodyFault as fault:
                self.last_error = fault
            else:
                self._refusals = 0 if self._order is self._delivered else self._refusals
                return
        self._refusals += 1

    def _withdraw(self) -> None:
        self._on_outage()
        if self._order and self._order.power is not Power.RELAXED:
            self._delivered, self.torque_on = self._order, None
