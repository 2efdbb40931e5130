"""The ranges that the config and the socket share, so that neither takes what the other refuses."""

from typing import Annotated

from msgspec import Meta

MAX_GAIN = 16_383  # the top of the XL330's position P register
# Far past anything a duck can do, and far below what overflows a network's float32.
MAX_COMMAND = 1000

Fraction = Annotated[float, Meta(ge=0, le=1)]
Factor = Annotated[float, Meta(ge=0, le=10)]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
Gain = Annotated[int, Meta(ge=0, le=MAX_GAIN)]
Command = Annotated[float, Meta(ge=-MAX_COMMAND, le=MAX_COMMAND)]
Twist = tuple[Command, Command, Command]
