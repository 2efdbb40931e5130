"""How long each policy has driven, and which one is to blame for what the robot did."""

from msgspec import structs

from duckboard.control.controller import Controller
from duckboard.control.phases import PhaseEvent, Trouble
from duckboard.slots.history import History
from duckboard.slots.history_file import SlotRecord

PROBATION_S = 60


def on_probation(record: SlotRecord) -> bool:
    return record.state == "running" and record.probation and record.driven_s < PROBATION_S


class Probation:
    def __init__(self, history: History, controller: Controller, hz: int) -> None:
        self._history, self._controller, self._hz = history, controller, hz
        self._counted: dict[tuple[str, str], tuple[int, int]] = {}

    def count(self) -> None:
        """Credit each network's new ticks and falls to its record."""
        for key, usage in self._controller.driver.usages.copy().items():
            slot, digest = key
            total = usage.ticks, usage.falls
            ran = [r for r in self._history.of(slot) if r.digest == digest and r.state != "refused"]
            if ran and total != self._counted.get(key):
                record = max(ran, key=lambda each: (each.state == "running", each.loaded_at))
                self._history.put(self._credited(record, *total))
            self._counted[key] = total

    def up_to_date(self, record: SlotRecord) -> SlotRecord:
        """With what it has driven since the last `count`."""
        usage = self._controller.driver.usages.get((record.slot, record.digest or ""))
        if record.state != "running" or not usage:
            return record
        return self._credited(record, usage.ticks, usage.falls)

    def failed_by(self, trouble: Trouble) -> SlotRecord | None:
        """The policy whose probation this stop ends."""
        if trouble.event is PhaseEvent.RUNAWAY:
            return self._on_probation(trouble.role, trouble.digest)
        return self.felled_by() if trouble.event is PhaseEvent.PARKED else None

    def felled_by(self) -> SlotRecord | None:
        """The policy on probation that last had the robot upright, while the robot is down."""
        motion = self._controller.last_upright
        if not motion or self._controller.falls.armed:
            return None
        return self._on_probation(motion.role, motion.network.digest)

    def _on_probation(self, slot: str | None, digest: str | None) -> SlotRecord | None:
        record = self._history.running(slot or "")
        if record and record.digest == digest and on_probation(self.up_to_date(record)):
            return record
        return None

    def _credited(self, record: SlotRecord, ticks: int, falls: int) -> SlotRecord:
        counted_ticks, counted_falls = self._counted.get((record.slot, record.digest or ""), (0, 0))
        return structs.replace(
            record,
            driven_s=round(record.driven_s + max(0, ticks - counted_ticks) / self._hz, 3),
            falls=record.falls + max(0, falls - counted_falls),
        )
