"""The socket methods that list and change policies, and the thread that carries changes out."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path

from duckboard.agent.loader import Loader, Slots
from duckboard.agent.motion_methods import is_home
from duckboard.agent.routes import method
from duckboard.config.settings import SLOTS, Mode, is_off
from duckboard.config.slots import RESERVED_SKILLS
from duckboard.control.controller import Controller
from duckboard.errors import Fault, Notice
from duckboard.protocol import jsonrpc, params
from duckboard.protocol.answers import Intent, accepted, refused
from duckboard.protocol.policies import CurrentMode, ModelApi, Policies, Skill, Skills, Slot

log = logging.getLogger(__name__)
Accept = Callable[[str | None], None]
_MODES: tuple[Mode, ...] = ("walk", "roller")


class PolicyMethods:
    def __init__(self, loader: Loader, controller: Controller, worker: Executor) -> None:
        self._loader, self._controller, self._worker = loader, controller, worker
        self._asked = self._finished = 0

    @property
    def running(self) -> Slots:
        motions = self._controller.motions
        return motions.slots if motions else self._loader.slots

    @method("robot.modelApi")
    def model_api(self, _: params.NoParams) -> ModelApi:
        return ModelApi(model_api=jsonrpc.MODEL_API)

    @method("robot.mode")
    def mode(self, _: params.NoParams) -> CurrentMode:
        return CurrentMode(mode=self.running.plan.policy.mode)

    @method("robot.policies")
    def policies(self, _: params.NoParams) -> Policies:
        controller = self._controller
        # In this order, so that a change which lands meanwhile is never reported as settled.
        loading = self._finished < self._asked
        offered, motions = controller.offered, controller.motions
        slots = motions.slots if motions else self._loader.slots
        return Policies(
            mode=slots.plan.policy.mode,
            enabled=slots.plan.policy.enabled,
            slots=[Slot.read(row) for row in slots.slots_json()],
            skills=list(motions.skills) if motions else [],
            homed=is_home(controller),
            sitting=controller.sequencer.sitting,
            pending=loading or motions is None or offered is not motions,
            change_error=self._loader.change_error,
        )

    @method("robot.skills")
    def skills(self, _: params.NoParams) -> Skills:
        slots = self.running
        listed = []
        for role in slots.plan.skill_roles:
            outcome = slots.outcomes[role]
            if outcome.opened and (skill := outcome.choice.skill):
                fields = {**vars(skill), **vars(skill.params), "path": str(outcome.choice.path)}
                del fields["params"]
                listed.append(Skill(**fields, overridden=outcome.choice.overridden))
        return Skills(skills=listed, built_in=list(RESERVED_SKILLS))

    @method("robot.loadPolicy")
    async def load_policy(self, wish: params.LoadPolicy) -> Intent:
        if wish.slot is None and wish.path is not None:
            text = f"a path needs a slot, one of: {', '.join(SLOTS)}"
            return refused(Notice("slot.missing", text))
        if wish.slot is not None and wish.slot not in SLOTS:
            text = f"unknown slot {wish.slot!r:.80}, expected one of: {', '.join(SLOTS)}"
            return refused(Notice("slot.unknown", text))
        if reason := _path_refusal(wish.path):
            return refused(reason)
        value = "none" if is_off(wish.path) else wish.path
        wanted = dict.fromkeys([wish.slot] if wish.slot else SLOTS, value)
        return await self._change(lambda accept: self._loader.set_slots(wanted, accept))

    @method("robot.reloadPolicies")
    async def reload(self, _: params.NoParams) -> Intent:
        await self._change(lambda _: self._loader.reload())
        error = self._loader.change_error
        return accepted(Notice("change.failed", error) if error else None)

    @method("robot.setMode")
    async def set_mode(self, wish: params.SetMode) -> Intent:
        mode = next((mode for mode in _MODES if mode == wish.mode.lower()), None)
        if mode is None:
            text = f"unknown mode {wish.mode!r:.80}, expected walk or roller"
            return refused(Notice("mode.unknown", text))
        return await self._change(lambda _: self._loader.set_mode(mode))

    @method("robot.setSkill")
    async def set_skill(self, wish: params.SetSkill) -> Intent:
        if reason := _path_refusal(wish.path):
            return refused(reason)
        if not wish.name.isprintable():
            text = f"a skill's name must be printable, found {wish.name!r:.80}"
            return refused(Notice("skill.bad_name", text))
        given = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in vars(wish).items()
            if value is not None and key != "overridden"
        }
        if tuning := {
            key: given.pop(key) for key in ("action_scale", "gain_ratio") if key in given
        }:
            given["params"] = tuning
        return await self._change(lambda _: self._loader.set_skill(wish.name, given))

    @method("robot.removeSkill")
    async def remove_skill(self, wish: params.SkillName) -> Intent:
        return await self._change(lambda _: self._loader.set_skill(wish.name, None))

    async def _change(self, work: Callable[[Accept], None]) -> Intent:
        """Answer when `work` accepts, refuses or ends, whichever comes first."""
        answer: Future[Intent] = Future()
        answer.set_running_or_notify_cancel()

        def accept(reason: str | None) -> None:
            if not answer.done():
                answer.set_result(accepted(Notice("change.none", reason) if reason else None))

        def carry_out() -> None:
            try:
                self._loader.forget_unused()
                work(accept)
                accept(None)
            except Fault as fault:
                answer.set_result(refused(fault))
            except Exception as error:
                log.exception("a change of policies failed")
                self._loader.change_error = f"a change failed inside duckboard: {error!r}"
                if not answer.done():
                    answer.set_exception(error)
            finally:
                self._finished += 1

        self._asked += 1
        self._worker.submit(carry_out)
        return await asyncio.wrap_future(answer)


def _path_refusal(path: str | None) -> Notice | None:
    if path is None or is_off(path):
        return None
    if not Path(path).is_absolute():
        text = f"the path must be absolute, found the relative {path!r:.200}"
        return Notice("path.relative", text)
    if not path.isprintable():
        return Notice("path.unprintable", f"the path must be printable, found {path!r:.200}")
    return None
