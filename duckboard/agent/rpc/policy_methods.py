"""robotd's methods that list and change policies."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar

from msgspec import structs

from duckboard.agent.policies import reloads
from duckboard.agent.policies.loads import Terms
from duckboard.agent.policies.queue import ANSWER_WITHIN_S, Change
from duckboard.agent.policies.reports import slot_rows
from duckboard.agent.policies.requests import Changes, skill_fields, skill_refusal, slots_wanted
from duckboard.agent.rpc.motion_methods import is_home
from duckboard.agent.rpc.routes import method
from duckboard.config.layers import Table
from duckboard.config.settings import Mode
from duckboard.errors import Fault, Notice
from duckboard.protocol import jsonrpc, params
from duckboard.protocol.answers import Intent, accepted, refused
from duckboard.protocol.policies import CurrentMode, ModelApi, Policies, Skill, Skills
from duckboard.slots.plan import RESERVED_SKILLS, skill_role

_MODES: tuple[Mode, ...] = ("walk", "roller")
# Each connection is answered by a task of its own, and so has its own value.
_OWN_RELOAD: ContextVar[Change | None] = ContextVar("own_reload", default=None)


class PolicyMethods:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._loader = changes, changes.loader
        self._controller = changes.loader.controller

    @method("robot.modelApi")
    def model_api(self, _: params.NoParams) -> ModelApi:
        return ModelApi(model_api=jsonrpc.MODEL_API)

    @method("robot.mode")
    def mode(self, _: params.NoParams) -> CurrentMode:
        return CurrentMode(mode=self._loader.running.plan.policy.mode)

    @method("robot.policies")
    def policies(self, _: params.NoParams) -> Policies | Awaitable[Policies]:
        """A client that has asked for a reload reads here how it ended, so its answer waits."""
        reload = _OWN_RELOAD.get()
        if reload and not reload.ended.done():
            return self._policies_after(reload)
        return self._policies()

    @method("robot.skills")
    def skills(self, _: params.NoParams) -> Skills:
        slots = self._loader.running
        listed = []
        for role in slots.plan.skill_roles:
            outcome = slots.outcomes[role]
            if outcome.opened and (skill := outcome.choice.skill):
                fields = structs.asdict(skill) | structs.asdict(skill.params)
                fields["path"] = str(outcome.choice.path)
                del fields["params"]
                listed.append(Skill(**fields, overridden=outcome.choice.overridden))
        return Skills(skills=listed, built_in=list(RESERVED_SKILLS))

    @method("robot.loadPolicy")
    async def load_policy(self, wish: params.LoadPolicy) -> Intent:
        if isinstance(wanted := slots_wanted(wish), Notice):
            return refused(wanted)
        loads = self._changes.loads
        return await self._change(wanted, lambda change: loads.set_slots(change, wanted, Terms()))

    @method("robot.reloadPolicies")
    async def reload(self, _: params.NoParams) -> Intent:
        """Answers in time for the stock updater, whether or not the reload has ended."""
        change, queue = Change(), self._changes.queue
        queue.submit(change, lambda _: reloads.reload(self._loader, self._changes.trials, change))
        _OWN_RELOAD.set(change)
        await asyncio.wait([asyncio.wrap_future(change.ended)], timeout=ANSWER_WITHIN_S)
        error = self._loader.change_error if change.ended.done() else None
        return accepted(Notice("change.failed", error) if error else None)

    @method("robot.setMode")
    async def set_mode(self, wish: params.SetMode) -> Intent:
        mode = next((mode for mode in _MODES if mode == wish.mode.lower()), None)
        if mode is None:
            text = f"unknown mode {wish.mode!r:.80}, expected walk or roller"
            return refused(Notice("mode.unknown", text))
        return await self._change((), lambda _: reloads.set_mode(self._loader, mode))

    @method("robot.setSkill")
    async def set_skill(self, wish: params.SetSkill) -> Intent:
        if reason := skill_refusal(wish):
            return refused(reason)
        return await self._change_skill(wish.name, skill_fields(wish))

    @method("robot.removeSkill")
    async def remove_skill(self, wish: params.SkillName) -> Intent:
        return await self._change_skill(wish.name, None)

    async def _change_skill(self, name: str, fields: Table | None) -> Intent:
        # Clients take the answer to mean that the skill is there, so there is no time for a trial.
        loads, terms = self._changes.loads, Terms(trial=False)
        return await self._change(
            [skill_role(name)], lambda change: loads.set_skill(change, name, fields, terms)
        )

    async def _change(self, roles: Collection[str], work: Callable[[Change], None]) -> Intent:
        change = Change(tuple(roles))
        self._changes.queue.submit(change, work)
        try:
            await self._changes.queue.acceptance(change)
        except Fault as fault:
            return refused(fault)
        return accepted(change.needless)

    async def _policies_after(self, change: Change) -> Policies:
        await asyncio.wait([asyncio.wrap_future(change.ended)])
        return self._policies()

    def _policies(self) -> Policies:
        controller = self._controller
        # In this order, so that a change which lands meanwhile is never reported as settled.
        loading = bool(self._changes.queue.unfinished)
        offered, motions = controller.offered, controller.motions
        slots = motions.slots if motions else self._loader.slots
        return Policies(
            mode=slots.plan.policy.mode,
            enabled=slots.plan.policy.enabled,
            slots=slot_rows(self._loader.history, slots),
            skills=list(motions.skills) if motions else [],
            homed=is_home(controller),
            sitting=controller.sequencer.sitting,
            pending=loading or motions is None or offered is not motions,
            change_error=self._loader.change_error,
        )
