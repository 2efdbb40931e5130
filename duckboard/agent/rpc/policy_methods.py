"""The socket methods that list and change policies: robotd's, and ours that number each change."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from duckboard.agent.policies import reports
from duckboard.agent.policies.changes import Changes
from duckboard.agent.policies.manager import Manager
from duckboard.agent.policies.queue import ANSWER_WITHIN_S, Change
from duckboard.agent.rpc.motion_methods import is_home
from duckboard.agent.rpc.routes import Connection, method
from duckboard.config.layers import Table
from duckboard.config.settings import SLOTS, Mode, is_off
from duckboard.errors import Fault, Notice, RobotFault
from duckboard.protocol import jsonrpc, params
from duckboard.protocol.answers import FaultReport, Intent, accepted, refused
from duckboard.protocol.changes import ChangeReport, SlotHistory, Ticket
from duckboard.protocol.policies import CurrentMode, ModelApi, Policies, Skill, Skills
from duckboard.slots.plan import RESERVED_SKILLS, skill_role
from duckboard.slots.tuning import SlotTuning

T = TypeVar("T")
Work = Callable[[Change], None]
_MODES: tuple[Mode, ...] = ("walk", "roller")
_LONGEST_SOURCE = 500


class PolicyMethods:
    def __init__(self, manager: Manager, changes: Changes) -> None:
        self._manager, self._changes, self._queue = manager, changes, changes.queue

    @method("robot.modelApi")
    def model_api(self, _: params.NoParams) -> ModelApi:
        return ModelApi(model_api=jsonrpc.MODEL_API)

    @method("robot.mode")
    def mode(self, _: params.NoParams) -> CurrentMode:
        return CurrentMode(mode=self._manager.running.plan.policy.mode)

    @method("robot.policies")
    def policies(self, _: params.NoParams, client: Connection) -> Policies | Awaitable[Policies]:
        """A client that has asked for a reload reads here how it ended, so its answer waits."""
        return _after(client.reload, self._policies)

    @method("robot.skills")
    def skills(self, _: params.NoParams, client: Connection) -> Skills | Awaitable[Skills]:
        """A client that has set a skill looks for it here, so its answer waits for the trial."""
        return _after(client.skill_change, self._skills)

    @method("robot.loadPolicy")
    async def load_policy(self, request: params.LoadPolicy) -> Intent:
        if isinstance(wanted := _slots_wanted(request), Notice):
            return refused(wanted)
        work = partial(self._changes.load, wanted=wanted, allow_mismatch=request.allow_mismatch)
        return await self._intent(Change(wanted), work)

    @method("robot.reloadPolicies")
    async def reload_policies(self, _: params.NoParams, client: Connection) -> Intent:
        """Answers in time for the stock updater, whether or not the reload has ended."""
        self._queue.submit(change := Change(), self._changes.reload)
        client.reload = change.ended
        await asyncio.wait([asyncio.wrap_future(change.ended)], timeout=ANSWER_WITHIN_S)
        error = self._manager.change_error if change.ended.done() else None
        return accepted(Notice("change.failed", error) if error else None)

    @method("robot.setMode")
    async def set_mode(self, request: params.SetMode) -> Intent:
        mode = next((mode for mode in _MODES if mode == request.mode.lower()), None)
        if mode is None:
            text = f"unknown mode {request.mode!r:.80}, expected walk or roller"
            return refused(Notice("mode.unknown", text))
        return await self._intent(Change(), lambda change: self._changes.set_mode(change, mode))

    @method("robot.setSkill")
    async def set_skill(self, request: params.SetSkill, client: Connection) -> Intent:
        if reason := _skill_refusal(request):
            return refused(reason)
        change, fields = Change([skill_role(request.name)]), _skill_fields(request)
        client.skill_change = change.ended
        work = partial(self._changes.set_skill, name=request.name, fields=fields)
        return await self._intent(change, partial(work, allow_mismatch=request.allow_mismatch))

    @method("robot.removeSkill")
    async def remove_skill(self, request: params.SkillName, client: Connection) -> Intent:
        change = Change([skill_role(request.name)])
        client.skill_change = change.ended
        return await self._intent(change, lambda c: self._changes.remove_skill(c, request.name))

    @method("duckboard.load")
    async def load(self, request: params.Load) -> Intent:
        if isinstance(wanted := _slots_wanted(request), Notice):
            return refused(wanted)
        tuning = SlotTuning(*(getattr(request, name) for name in SlotTuning.__struct_fields__))
        if tuning.given and wanted.get(request.slot or "") in (None, "none"):
            return refused(Notice("tuning.no_policy", "tuning belongs to a policy: give its path"))
        source = request.source and request.source[:_LONGEST_SOURCE]
        waivers = {"trial": request.trial, "allow_mismatch": request.allow_mismatch}
        return await self._ticket(
            wanted, lambda c: self._changes.load(c, wanted, source, tuning, **waivers)
        )

    @method("duckboard.addSkill")
    async def add_skill(self, request: params.AddSkill) -> Intent:
        if reason := _skill_refusal(request):
            return refused(reason)
        if not request.path:
            return refused(Notice("path.missing", "a new skill needs the path of its policy"))
        name, fields = request.name, _skill_fields(request)
        source = (request.source or request.path)[:_LONGEST_SOURCE]
        waivers = {"trial": request.trial, "allow_mismatch": request.allow_mismatch}
        return await self._ticket(
            [skill_role(name)],
            lambda c: self._changes.set_skill(c, name, fields, source, **waivers),
        )

    @method("duckboard.undo")
    async def undo(self, request: params.Undo) -> Intent:
        if isinstance(wanted := _slots_wanted(params.LoadPolicy(request.slot)), Notice):
            return refused(wanted)
        return await self._ticket(wanted, lambda change: self._changes.undo(change, request.slot))

    @method("duckboard.reload")
    async def reload(self, _: params.NoParams) -> Intent:
        return await self._ticket((), self._changes.reload)

    @method("duckboard.change")
    def change(self, request: params.ChangeNumber) -> ChangeReport:
        if change := self._queue.changes.get(request.change):
            return reports.change_report(self._manager, self._queue, change)
        fault = RobotFault(
            f"the agent knows of no change {request.change}",
            expected="the number of a recent change",
            found="an old one, or one from before a restart",
            fix="see what runs with `duckboard status`",
        )
        return ChangeReport(ended=True, progress="unknown", fault=FaultReport.of(fault))

    @method("duckboard.history")
    def history(self, _: params.NoParams) -> SlotHistory:
        history = self._manager.history
        records = history.records
        rows = [
            reports.history_row(self._manager, record)
            for slot in dict.fromkeys([*SLOTS, *records])
            for record in reversed(records.get(slot, ()))
        ]
        warnings = *history.warnings, *filter(None, [self._manager.withdrawal])
        return SlotHistory(history=rows, warnings=[each.text for each in warnings])

    async def _intent(self, change: Change, work: Work) -> Intent:
        self._queue.submit(change, work)
        return await self._refusal(change) or accepted(change.reason)

    async def _ticket(self, slots: Collection[str], work: Work) -> Intent:
        number = self._queue.submit(change := Change(slots), work)
        return await self._refusal(change) or Ticket(accepted=True, change=number)

    async def _refusal(self, change: Change) -> Intent | None:
        try:
            await self._queue.acceptance(change)
        except Fault as fault:
            return refused(fault)
        return None

    def _policies(self) -> Policies:
        manager, controller = self._manager, self._manager.controller
        # Read before the rest, so that a change which ends meanwhile is never missed.
        loading = bool(self._queue.unfinished)
        offered, motions = controller.offered, controller.motions
        slots = motions.slots if motions else manager.slots
        return Policies(
            mode=slots.plan.policy.mode,
            enabled=slots.plan.policy.enabled,
            slots=reports.slot_rows(manager, slots),
            skills=list(motions.skills) if motions else [],
            homed=is_home(controller),
            sitting=controller.sequencer.sitting,
            pending=loading or motions is None or offered is not motions,
            change_error=manager.change_error,
        )

    def _skills(self) -> Skills:
        slots, listed = self._manager.slots, []
        for slot in slots.plan.skill_roles:
            outcome = slots.outcomes[slot]
            if outcome.opened and (skill := outcome.choice.skill):
                fields = structs.asdict(skill) | structs.asdict(skill.params)
                fields["path"] = str(outcome.choice.path)
                del fields["params"]
                listed.append(Skill(**fields, overridden=outcome.choice.overridden))
        return Skills(skills=listed, built_in=list(RESERVED_SKILLS))


def _after(end: Future[None] | None, answer: Callable[[], T]) -> T | Awaitable[T]:
    async def later(end: Future[None]) -> T:
        await asyncio.wait([asyncio.wrap_future(end)])
        return answer()

    return later(end) if end and not end.done() else answer()


def _slots_wanted(request: params.LoadPolicy) -> dict[str, str | None] | Notice:
    slot, path = request.slot, request.path
    if slot is None and path is not None:
        return Notice("slot.missing", f"a path needs a slot, one of: {', '.join(SLOTS)}")
    if slot is not None and slot not in SLOTS:
        text = f"unknown slot {slot!r:.80}, expected one of: {', '.join(SLOTS)}"
        return Notice("slot.unknown", text)
    value = "none" if is_off(path) else path
    return _path_refusal(path) or dict.fromkeys([slot] if slot else SLOTS, value)


def _skill_refusal(request: params.SetSkill) -> Notice | None:
    if not request.name.isprintable():
        text = f"a skill's name must be printable, found {request.name!r:.80}"
        return Notice("skill.bad_name", text)
    return _path_refusal(request.path)


def _skill_fields(request: params.SetSkill) -> Table:
    """What was given, as the keys of a `[[policy.skill]]` entry."""
    given = {
        name: list(value) if isinstance(value, tuple) else value
        for name in params.SetSkill.__struct_fields__
        if (value := getattr(request, name)) is not None
        and name not in ("overridden", "allow_mismatch")
    }
    if tuning := {key: given.pop(key) for key in ("action_scale", "gain_ratio") if key in given}:
        given["params"] = tuning
    return given


def _path_refusal(path: str | None) -> Notice | None:
    if path is None or is_off(path):
        return None
    if not Path(path).is_absolute():
        text = f"the path must be absolute, found the relative {path!r:.200}"
        return Notice("path.relative", text)
    if not path.isprintable():
        return Notice("path.unprintable", f"the path must be printable, found {path!r:.200}")
    return None
