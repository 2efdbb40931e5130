"""The socket methods of our own that change policies. Each gives a number to follow it by."""

from collections.abc import Callable, Collection
from dataclasses import fields

from duckboard.agent.policies import reloads, reports, way_back
from duckboard.agent.policies.loads import Terms
from duckboard.agent.policies.queue import Change
from duckboard.agent.policies.requests import Changes, skill_fields, skill_refusal, slots_wanted
from duckboard.agent.rpc.routes import method
from duckboard.config.settings import SLOTS
from duckboard.errors import Fault, Notice, RobotFault
from duckboard.protocol import params
from duckboard.protocol.answers import FaultReport, Intent, refused
from duckboard.protocol.changes import ChangeReport, SlotHistory, Ticket
from duckboard.slots.plan import skill_role
from duckboard.slots.tuning import SlotTuning

_LONGEST_SOURCE = 500


class ChangeMethods:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._loader = changes, changes.loader

    @method("duckboard.load")
    async def load(self, wish: params.Load) -> Intent:
        if isinstance(wanted := slots_wanted(wish), Notice):
            return refused(wanted)
        tuning = SlotTuning(**{each.name: getattr(wish, each.name) for each in fields(SlotTuning)})
        if tuning.given and wanted.get(wish.slot or "") in (None, "none"):
            return refused(Notice("tuning.no_policy", "tuning belongs to a policy: give its path"))
        terms = Terms(wish.source and wish.source[:_LONGEST_SOURCE], tuning, wish.trial)
        return await self._ticket(wanted, lambda c: self._changes.loads.set_slots(c, wanted, terms))

    @method("duckboard.addSkill")
    async def add_skill(self, wish: params.AddSkill) -> Intent:
        if reason := skill_refusal(wish):
            return refused(reason)
        if not wish.path:
            return refused(Notice("path.missing", "a new skill needs the path of its policy"))
        terms = Terms((wish.source or wish.path)[:_LONGEST_SOURCE], trial=wish.trial)
        return await self._ticket(
            [skill_role(wish.name)],
            lambda c: self._changes.loads.set_skill(c, wish.name, skill_fields(wish), terms),
        )

    @method("duckboard.undo")
    async def undo(self, wish: params.Undo) -> Intent:
        if isinstance(wanted := slots_wanted(params.LoadPolicy(wish.slot)), Notice):
            return refused(wanted)
        return await self._ticket(wanted, lambda c: way_back.undo(self._loader, c, wish.slot))

    @method("duckboard.reload")
    async def reload(self, _: params.NoParams) -> Intent:
        def work(change: Change) -> None:
            change.accept()
            reloads.reload(self._loader, self._changes.trials, change)

        return await self._ticket((), work)

    @method("duckboard.change")
    def change(self, wish: params.ChangeNumber) -> ChangeReport:
        queue = self._changes.queue
        if change := queue.changes.get(wish.change):
            return reports.change_report(self._loader, queue, change)
        fault = RobotFault(
            f"the agent knows of no change {wish.change}",
            expected="the number of a recent change",
            found="an old one, or one from before a restart",
            fix="see what runs with `duckboard status`",
        )
        return ChangeReport(ended=True, progress="unknown", fault=FaultReport.of(fault))

    @method("duckboard.history")
    def history(self, _: params.NoParams) -> SlotHistory:
        history = self._loader.history
        entries = history.entries
        rows = [
            reports.history_row(history, entry)
            for role in dict.fromkeys([*SLOTS, *entries])
            for entry in reversed(entries.get(role, ()))
            if entry.state != "expected"
        ]
        return SlotHistory(history=rows, warnings=[each.text for each in history.warnings])

    async def _ticket(self, roles: Collection[str], work: Callable[[Change], None]) -> Intent:
        change = Change(tuple(roles))
        number = self._changes.queue.submit(change, work)
        try:
            await self._changes.queue.acceptance(change)
        except Fault as fault:
            return refused(fault)
        return Ticket(accepted=True, change=number)
