"""`pad.bindings`: the skill that each of the gamepad's buttons asks for."""

from collections.abc import Sequence

from duckboard.protocol.message import Message


class Binding(Message):
    button: str
    skill: str
    overridden: bool
    error: str | None = None


class Bindings(Message):
    bindings: Sequence[Binding]
