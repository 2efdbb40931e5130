"""The ranges that the config and the socket share, so that neither takes what the other refuses."""

from typing import Annotated

from duckboard.schema import Between

MAX_GAIN = 16_383  # the top of the XL330's position P register
# Far past anything a duck can do, and far below what overflows a network's float32.
MAX_COMMAND = 1000

Fraction = Annotated[float, Between(0, 1)]
Factor = Annotated[float, Between(0, 10)]
Seconds = Annotated[float, Between(0, 3600)]
Gain = Annotated[int, Between(0, MAX_GAIN)]
Command = Annotated[float, Between(-MAX_COMMAND, MAX_COMMAND)]
Twist = tuple[Command, Command, Command]
