"""A correction sits between the robot and a network, on the twin alone, and undoes one mistake."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from duckboard import robot
from duckboard.model.file import Model
from duckboard.policy.network import Floats, Network
from duckboard.policy.runtime import Session
from duckboard.trial.results import Cause


class Rarity(IntEnum):
    """How seldom people make a mistake. It orders the search, and settles near ties."""

    USUAL = 0
    KNOWN = 1
    RARE = 2
    FAR_FETCHED = 3


class Rewiring(Struct, frozen=True, eq=False):
    """`values[order] * gain + shift`: every mistake of order, sign, unit or zero has this form."""

    order: NDArray[np.intp]
    gain: Floats
    shift: Floats

    @classmethod
    def of(cls, order: Sequence[int], gain: ArrayLike = 1, shift: ArrayLike = 0) -> Self:
        gains, shifts = np.empty((2, len(order)), np.float32)
        gains[:], shifts[:] = gain, shift
        return cls(np.array(order, np.intp), gains, shifts)

    def __call__(self, values: Floats) -> Floats:
        return values[self.order] * self.gain + self.shift

    def inverse(self) -> "Rewiring":
        back = np.argsort(self.order)
        return Rewiring(back, np.reciprocal(self.gain)[back], (-self.shift / self.gain)[back])

    def within(self, *blocks: str) -> "Rewiring":
        """The same, for a whole observation: these blocks change, and the rest pass through."""
        whole = Rewiring.of(range(robot.OBSERVATION_WIDTH))
        for span in map(robot.OBSERVATION_BLOCKS.__getitem__, blocks):
            whole.order[span] = self.order + span.start
            whole.gain[span], whole.shift[span] = self.gain, self.shift
        return whole

    def then(self, other: "Rewiring") -> "Rewiring":
        return Rewiring(
            self.order[other.order], self.gain[other.order] * other.gain, other(self.shift)
        )

    def key(self) -> bytes:
        # Adding zero turns -0.0 into 0.0.
        return self.order.tobytes() + self.gain.tobytes() + (self.shift + 0).tobytes()


SAME_INPUTS = Rewiring.of(range(robot.OBSERVATION_WIDTH))
SAME_ACTIONS = Rewiring.of(range(robot.ACTION_WIDTH))


class Correction(Struct, frozen=True, eq=False):
    code: str
    change: str
    """Completes "it passes if", as in "the gyro is divided by 57.3"."""
    fix: str
    rarity: Rarity
    inputs: Rewiring = SAME_INPUTS
    actions: Rewiring = SAME_ACTIONS

    def cause(self, outcome: str) -> Cause:
        return Cause(self.code, f"it {outcome} if {self.change}", self.fix)

    def __call__(self, model: Model, session: Session) -> Network:
        return CorrectedNetwork(model, session, self)

    def key(self) -> bytes:
        return self.inputs.key() + self.actions.key()


class CorrectedNetwork(Network):
    """To the controller, a network like any other."""

    def __init__(self, model: Model, session: Session, correction: Correction) -> None:
        super().__init__(model, session)
        self._inputs, self._outputs = correction.inputs, correction.actions

    def run(self) -> Floats:
        self.observation[...] = self._inputs(self.observation)
        return self._outputs(super().run())
