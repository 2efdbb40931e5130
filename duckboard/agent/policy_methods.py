"""The socket methods that list and change policies, and the thread that carries changes out."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path

from duckboard.agent.loader import Loader, Slots
from duckboard.agent.motion_methods import is_home
from duckboard.agent.routes import NoParams, accepted, method, refused
from duckboard.config.settings import SLOTS, Factor, Mode, Seconds, Twist, is_off
from duckboard.config.slots import RESERVED_SKILLS
from duckboard.control.controller import Controller
from duckboard.errors import Fault
from duckboard.protocol import jsonrpc
from duckboard.protocol.jsonrpc import Json

log = logging.getLogger(__name__)
Accept = Callable[[str | None], None]
_MODES: tuple[Mode, ...] = ("walk", "roller")


@dataclass(frozen=True)
class LoadPolicy:
    slot: str | None = None
    path: str | None = None


@dataclass(frozen=True)
class SetMode:
    mode: str = ""


@dataclass(frozen=True)
class SkillName:
    name: str


@dataclass(frozen=True)
class SetSkill(SkillName):
    path: str | None = None
    duration: Seconds | None = None
    command: Twist | None = None
    unwind: Twist | None = None
    unwind_s: Seconds | None = None
    chain: bool | None = None
    action_scale: Factor | None = None
    gain_ratio: Factor | None = None
    overridden: bool | None = None  # ignored: it lets a client send back what `robot.skills` gave


class PolicyMethods:
    def __init__(self, loader: Loader, controller: Controller, worker: Executor) -> None:
        self._loader, self._controller, self._worker = loader, controller, worker
        self._asked = self._finished = 0

    @property
    def running(self) -> Slots:
        motions = self._controller.motions
        return motions.slots if motions else self._loader.slots

    @method("robot.modelApi")
    def model_api(self, _: NoParams) -> Json:
        return {"model_api": jsonrpc.MODEL_API}

    @method("robot.mode")
    def mode(self, _: NoParams) -> Json:
        return {"mode": self.running.plan.policy.mode}

    @method("robot.policies")
    def policies(self, _: NoParams) -> Json:
        controller = self._controller
        # In this order, so that a change which lands meanwhile is never reported as settled.
        loading = self._finished < self._asked
        offered, motions = controller.offered, controller.motions
        slots = motions.slots if motions else self._loader.slots
        answer = {
            "mode": slots.plan.policy.mode,
            "enabled": slots.plan.policy.enabled,
            "slots": slots.slots_json(),
            "skills": list(motions.skills) if motions else [],
            "homed": is_home(controller),
            "sitting": controller.sequencer.sitting,
            "pending": loading or motions is None or offered is not motions,
        }
        error = self._loader.change_error
        return {**answer, "change_error": error} if error else answer

    @method("robot.skills")
    def skills(self, _: NoParams) -> Json:
        slots = self.running
        listed = []
        for role in slots.plan.skill_roles:
            outcome = slots.outcomes[role]
            if outcome.opened and (skill := outcome.choice.skill):
                fields = {**vars(skill), **vars(skill.params), "path": str(outcome.choice.path)}
                del fields["params"]
                listed.append({**fields, "overridden": outcome.choice.overridden})
        return {"skills": listed, "built_in": list(RESERVED_SKILLS)}

    @method("robot.loadPolicy")
    async def load_policy(self, wish: LoadPolicy) -> Json:
        if wish.slot is None and wish.path is not None:
            return refused(f"a path needs a slot, one of: {', '.join(SLOTS)}")
        if wish.slot is not None and wish.slot not in SLOTS:
            return refused(f"unknown slot {wish.slot!r:.80}, expected one of: {', '.join(SLOTS)}")
        if reason := _path_refusal(wish.path):
            return refused(reason)
        value = "none" if is_off(wish.path) else wish.path
        wanted = dict.fromkeys([wish.slot] if wish.slot else SLOTS, value)
        return await self._change(lambda accept: self._loader.set_slots(wanted, accept))

    @method("robot.reloadPolicies")
    async def reload(self, _: NoParams) -> Json:
        await self._change(lambda _: self._loader.reload())
        return accepted(self._loader.change_error)

    @method("robot.setMode")
    async def set_mode(self, wish: SetMode) -> Json:
        mode = next((mode for mode in _MODES if mode == wish.mode.lower()), None)
        if mode is None:
            return refused(f"unknown mode {wish.mode!r:.80}, expected walk or roller")
        return await self._change(lambda _: self._loader.set_mode(mode))

    @method("robot.setSkill")
    async def set_skill(self, wish: SetSkill) -> Json:
        if reason := _path_refusal(wish.path):
            return refused(reason)
        if not wish.name.isprintable():
            return refused(f"a skill's name must be printable, found {wish.name!r:.80}")
        given = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in vars(wish).items()
            if value is not None and key != "overridden"
        }
        if params := {
            key: given.pop(key) for key in ("action_scale", "gain_ratio") if key in given
        }:
            given["params"] = params
        return await self._change(lambda _: self._loader.set_skill(wish.name, given))

    @method("robot.removeSkill")
    async def remove_skill(self, wish: SkillName) -> Json:
        return await self._change(lambda _: self._loader.set_skill(wish.name, None))

    async def _change(self, work: Callable[[Accept], None]) -> Json:
        """Answer when `work` accepts, refuses or ends, whichever comes first."""
        answer: Future[Json] = Future()
        answer.set_running_or_notify_cancel()

        def accept(reason: str | None) -> None:
            if not answer.done():
                answer.set_result(accepted(reason))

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


def _path_refusal(path: str | None) -> str | None:
    if path is None or is_off(path):
        return None
    if not Path(path).is_absolute():
        return f"the path must be absolute, found the relative {path!r:.200}"
    return None if path.isprintable() else f"the path must be printable, found {path!r:.200}"
