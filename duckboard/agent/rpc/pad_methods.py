"""The gamepad's buttons, and a plain refusal of its sound, light and games.

padd reads `[pad]` in robotd.toml again whenever the file changes, so a binding is only that key.
"""

import asyncio
from concurrent.futures import Executor

from duckboard.agent.policies.manager import Manager
from duckboard.agent.rpc.routes import Route, method
from duckboard.config.layers import read_config
from duckboard.control.controller import Controller
from duckboard.errors import ConfigFault, Notice
from duckboard.protocol import params
from duckboard.protocol.answers import ACCEPTED, Intent, refused
from duckboard.protocol.pad import Binding, Bindings

DEFAULT_BINDINGS = {
    "a": "sit_toggle",
    "b": "ground_pick",
    "x": "",
    "y": "excited",
    "lb": "yes",
    "rb": "no",
}
_LEFT_OUT = {
    "robot.sound": "sound",
    "robot.theremin": "sound",
    "robot.chorale": "sound",
    "robot.flashlight": "lights",
    "robot.laserTrack": "games",
    "robot.soccer": "games",
    "robot.autonomous": "games",
}


def left_out_routes() -> dict[str, Route]:
    """Refused as on a robot with no speaker or light, which the stock clients already expect."""

    def route(name: str, what: str) -> Route:
        text = f"duckboard has no {what}: for {name}, run `duckboard service hand-back`"
        answer = refused(Notice("left_out", text))
        return Route(lambda _: answer, params.Ignored, on_arrival=True)

    return {name: route(name, what) for name, what in _LEFT_OUT.items()}


class PadMethods:
    def __init__(self, manager: Manager, controller: Controller, worker: Executor) -> None:
        """`worker` is the manager's, so that one thread makes every edit of the config."""
        self._manager, self._controller, self._worker = manager, controller, worker

    @method("pad.bindings")
    async def bindings(self, _: params.NoParams) -> Bindings:
        bound, known = await asyncio.to_thread(self._bound), self._skills()
        return Bindings(
            bindings=[
                Binding(
                    button=button,
                    skill=skill,
                    overridden=skill != DEFAULT_BINDINGS[button],
                    error=_no_such_skill(skill, known) if skill and skill not in known else None,
                )
                for button, skill in bound.items()
            ]
        )

    @method("pad.bind")
    async def bind(self, request: params.Bind) -> Intent:
        button, known = request.button.lower(), self._skills()
        if button not in DEFAULT_BINDINGS:
            buttons = ", ".join(DEFAULT_BINDINGS)
            text = f"unknown button {request.button!r:.80}, expected one of: {buttons}"
            return refused(Notice("pad.unknown_button", text))
        if request.skill and request.skill not in known:
            return refused(Notice("pad.unknown_skill", _no_such_skill(request.skill, known)))
        try:
            await asyncio.wrap_future(self._worker.submit(self._write, button, request.skill))
        except ConfigFault as fault:
            return refused(fault)
        return ACCEPTED

    def _write(self, button: str, skill: str | None) -> None:
        from duckboard.config.editing import set_keys

        path = self._manager.config.write_path
        set_keys(path, "pad", {button: skill})
        # Without a key of its own, the upper file lets the base file's binding show.
        if skill is None and self._bound()[button] != DEFAULT_BINDINGS[button]:
            set_keys(path, "pad", {button: DEFAULT_BINDINGS[button]})

    def _bound(self) -> dict[str, str]:
        try:
            table = read_config(self._manager.config_file).table
        except ConfigFault:
            table = self._manager.config.table  # padd too keeps the last that it could read
        pad = table["pad"] if isinstance(table.get("pad"), dict) else {}
        return {
            button: pad[button] if isinstance(pad.get(button), str) else default
            for button, default in DEFAULT_BINDINGS.items()
        }

    def _skills(self) -> list[str]:
        if not (motions := self._controller.motions):
            return []
        names = ("sit_toggle", "ground_pick", *motions.skills)
        return [name for name in names if not motions.lacks(name)]


def _no_such_skill(skill: str, known: list[str]) -> str:
    return f"this robot has no skill {skill!r:.80}; it has: {', '.join(known) or 'none'}"
