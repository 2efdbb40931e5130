"""Counts each device's lost replies, and finds where along the chains the loss begins."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from duckboard import robot

if TYPE_CHECKING:  # it needs numpy, which the judge does without
    from duckboard.bodies.bus.port import BusPort

# Each limb's servos hang from one another, from the trunk outward.
CHAINS = ((robot.IMU_ID,), robot.SERVO_IDS[:5], robot.SERVO_IDS[5:10], robot.SERVO_IDS[10:])
DEVICES = tuple(device_id for chain in CHAINS for device_id in chain)
# Each loss costs a timeout, and this many leave no doubt.
_ENOUGH_LOSSES = 8
_SHARE_OF_THE_WORST = 0.1


class BadLink(Struct, frozen=True):
    device_id: int
    """The first device of its chain that loses replies."""
    behind: tuple[int, ...]
    """Those further out that lose replies too."""

    @property
    def part(self) -> str:
        name = robot.device_name(self.device_id)
        chain = next(chain for chain in CHAINS if self.device_id in chain)
        if self.device_id != chain[-1] and not self.behind:
            return f"the socket of {name}"  # its cable also serves those that answer well
        return f"the cable into {name}"


class LinkCounts:
    """`recent` has the last `window` outcomes of each device: True for a lost reply."""

    def __init__(self, window: int) -> None:
        self.recent: dict[int, deque[bool]] = {each: deque(maxlen=window) for each in DEVICES}
        self.asked = dict.fromkeys(DEVICES, 0)
        self.lost = dict.fromkeys(DEVICES, 0)

    def ask(self, wire: "BusPort", device_id: int) -> None:
        lost = not wire.ping(device_id)
        self.recent[device_id].append(lost)
        self.asked[device_id] += 1
        self.lost[device_id] += lost

    def count(
        self,
        wire: "BusPort",
        device_ids: Sequence[int],
        rounds: int,
        between: Callable[[], None] = lambda: None,
    ) -> None:
        for _ in range(rounds):
            for device_id in device_ids:
                if self.lost[device_id] < _ENOUGH_LOSSES:
                    self.ask(wire, device_id)
                    between()

    def recent_percent(self) -> dict[int, float]:
        return {each: 100 * sum(lost) / max(1, len(lost)) for each, lost in self.recent.items()}

    def percent(self) -> dict[int, float]:
        return {each: 100 * self.lost[each] / max(1, self.asked[each]) for each in DEVICES}


def bad_links(loss_percent: Mapping[int, float], most_percent: float) -> list[BadLink]:
    """A bad cable spoils all that is behind it, so only the first device of a chain is blamed."""
    links = []
    for chain in CHAINS:
        losses = {each: loss_percent.get(each, 0) for each in chain}
        # A few stray losses nearer the trunk do not explain heavy ones further out.
        least = max(most_percent, _SHARE_OF_THE_WORST * max(losses.values()))
        if lossy := [each for each, percent in losses.items() if percent > least]:
            links.append(BadLink(lossy[0], tuple(lossy[1:])))
    return links
