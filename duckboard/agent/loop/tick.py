"""The real-time part. It opens nothing, logs nothing and waits for no client."""

import time
from collections.abc import Callable

import numpy as np

from duckboard.agent.loop.motors import Motors
from duckboard.agent.loop.odometer import Odometer
from duckboard.bodies.body import Body, Held, Liftable
from duckboard.config.settings import Settings
from duckboard.control.controller import Controller
from duckboard.control.frame import COLUMNS
from duckboard.control.phases import HELD, LABELS, PhaseEvent
from duckboard.recording.ring import Ring


class Loop:
    def __init__(
        self, settings: Settings, body: Body, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.hz = settings.control.hz
        self.controller = Controller(settings, waits_for_body=not body.real)
        self.motors = Motors(body)
        self.ring = Ring(self.controller.frame.values, COLUMNS, self.hz)
        self.odometer = Odometer(self.ring, self.hz)
        self.started = clock()
        self.missed = 0
        self.stalls = 0
        self.loaded_at_tick: int | None = None
        self.stopping = False
        self._vitals_due = 0
        self._held: Held | None = body if isinstance(body, Held) else None
        self._liftable = body if isinstance(body, Liftable) else None
        self._to_stand_up: Liftable | None = None

    def enable_by_hand(self) -> bool:
        """Stand a fallen twin up, and enable it afresh. Returns whether there was one."""
        if not (self._liftable and self._liftable.fallen):
            return False
        # The orders go first, or the policy's next step would open the hand again.
        for event in (PhaseEvent.DISABLE, PhaseEvent.INIT, PhaseEvent.ENABLE):
            self.controller.commands.order(event)
        self._to_stand_up = self._liftable
        return True

    def run(self, sleep: Callable[[float], None] = time.sleep) -> None:
        """Tick on absolute deadlines. Lost periods are skipped, never made up in a burst."""
        period, clock = 1 / self.hz, self.clock
        deadline = clock()
        # The guards deal with non-finite numbers; NumPy would also print a warning.
        with np.errstate(all="ignore"):
            while not self.stopping:
                now = clock()
                if lost := int((now - deadline) / period):
                    deadline += lost * period
                    # Importing onnxruntime holds the interpreter, while the robot only holds.
                    if self.loaded_at_tick is not None:
                        self.missed += lost
                        self.stalls += lost >= self.settings.update_gate.stall_periods
                self.tick(now)
                deadline += period
                if (left := deadline - clock()) > 0:
                    sleep(left)

    def tick(self, now: float) -> None:
        controller, motors, ring = self.controller, self.motors, self.ring
        targets, smoothed = controller.targets, controller.smoothed

        if fallen := self._to_stand_up:
            fallen.stand_up()
            self._held, self._to_stand_up = fallen, None
        sensed = motors.read(controller.frame.sample)
        if alarm := motors.alarm:
            motors.alarm = None
            controller.handle(*alarm)
        controller.step(now, sensed)
        if self._held and controller.stepped:
            self._held.let_go()
            self._held = None
        motors.write(controller.goals, controller.gain, controller.torque)

        if ring.count >= self._vitals_due and motors.linked:
            self._vitals_due = ring.count + self.hz
            if vitals := motors.read_vitals():
                controller.take_vitals(vitals)
            elif motors.consecutive_errors:
                self._vitals_due = ring.count + 1  # a bus that loses reads must still be polled
        elif not sensed:
            self._vitals_due = 0  # a servo may come back without its torque
        if self.loaded_at_tick is None and controller.motions:
            self.loaded_at_tick = ring.count

        tried = stepped = controller.stepped
        if stepped:
            label = stepped.label
        else:
            label = LABELS.get(controller.phase, HELD) if sensed else HELD
            tried = controller.driver.motion if controller.driver.failed_at == now else None
        ring.append(
            (
                now,
                self.clock() - now,
                label,
                tried.network.digest if tried else None,
                controller.driver.zeroed,
                controller.gain,
                controller.falls.fallen,
                (*smoothed.limits, targets.limited_by) if targets.limited_by else smoothed.limits,
                smoothed.requested,
                smoothed.twist,
                smoothed.head,
                controller.battery.volts,
                controller.phase,
            )
        )
        if stepped and stepped.network.recurrent:
            ring.checkpoint(stepped.network.state)

    def achieved_hz(self) -> float | None:
        """Over the last second or so; None until a second has passed since policies loaded."""
        ring, last = self.ring, self.ring.count - 1
        if self.loaded_at_tick is None or last < 0:
            return None
        end = ring.mark(last).started
        first = max(self.loaded_at_tick, last - self.hz)
        if last - first < self.hz and end - ring.mark(min(first, last)).started < 1:
            return None
        while last - first > 1 and end - ring.mark(first + 1).started >= 1:
            first += 1
        return (last - first) / (end - ring.mark(first).started)
