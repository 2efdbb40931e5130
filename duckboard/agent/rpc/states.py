"""`robot.state`: read from the ring off the tick, and serialised once for all subscribers."""

import asyncio
from collections.abc import Callable

from duckboard.agent.loop.tick import Loop
from duckboard.agent.rpc.geometry import posed
from duckboard.control.phases import LIMP_FALL, PICKED_UP
from duckboard.protocol import jsonrpc
from duckboard.protocol.geometry import Odom
from duckboard.protocol.state import Imu, LoopRate, Movement, Safety, State
from duckboard.robot.kinematics import yaw_of

Send = Callable[[bytes], None]
_MOST_BEHIND = 50  # ticks; older frames are of no use to a live view


class StateFeed:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self.mover: str | None = None
        self._rates: dict[Send, int] = {}
        self._task: asyncio.Task[None] | None = None

    def subscribe(self, send: Send, hz: int | None) -> None:
        self._rates[send] = min(hz or self._loop.hz, self._loop.hz)
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._publish())

    def unsubscribe(self, send: Send) -> None:
        self._rates.pop(send, None)

    async def _publish(self) -> None:
        loop, ring = self._loop, self._loop.ring
        period, sent = 1 / loop.hz, ring.count
        while self._rates:
            count = ring.count
            for tick in range(max(sent, count - _MOST_BEHIND), count):
                due = [send for send, hz in self._rates.items() if tick * hz % loop.hz < hz]
                line = jsonrpc.encode_state(state(loop, tick, self.mover)) if due else b""
                for send in due:
                    send(line)
            sent = count
            # Wake between two ticks, so as not to hold the interpreter when one is due.
            since_tick = loop.clock() - ring.mark(count - 1).started if count else 0
            await asyncio.sleep(max(1.5 * period - since_tick, period / 4))


def state(loop: Loop, tick: int, mover: str | None = None) -> State:
    mark, numbers = loop.ring.mark(tick), loop.ring.numbers(tick)
    sample = loop.controller.frame.sample
    loads = loop.settings.control.publish_velocity_and_load and loop.controller.targets.known
    frames, skeleton = posed(numbers["positions"])
    return State(
        t=mark.started - loop.started,
        t_ns=int(mark.started * 1e9),
        move=Movement(
            requested=mark.requested,
            applied=mark.applied,
            source=mover and mover.encode(errors="replace").decode(),  # a lone surrogate
            limited_by=list(mark.limited_by) or (),
        ),
        head=mark.head,
        policy=mark.label,
        safety=Safety(
            fallen=mark.fallen,
            limp=mark.phase is LIMP_FALL,
            gravity=numbers["gravity"],
            gain=mark.gain,
            picked_up=mark.phase is PICKED_UP,
        ),
        loop=LoopRate(hz=loop.achieved_hz() or 0.0, missed=loop.missed),
        joints=numbers["positions"],
        targets=numbers["targets"],
        odom=Odom(position=loop.odometer.position(tick), yaw=yaw_of(numbers["quat"])),
        frames=frames,
        skeleton=skeleton or (),
        imu=Imu(gyro=numbers["gyro"], quat=numbers["quat"]) if sample.imu_ready else None,
        velocities=numbers["velocities"] if loads else None,
        currents_ma=numbers["currents_ma"] if loads and sample.has_currents else None,
    )
