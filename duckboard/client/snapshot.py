"""What a daemon says of itself at one moment."""

from duckboard.protocol.answers import Hello, Status
from duckboard.protocol.health import Health
from duckboard.protocol.message import Message
from duckboard.protocol.policies import Policies
from duckboard.protocol.state import State


class Snapshot(Message):
    """A part that was not given is an empty message, which is false."""

    hello: Hello = Hello.read({})
    health: Health = Health.read({})
    policies: Policies = Policies.read({})
    agent: Status = Status.read({})
    """Empty from robotd."""
    state: State = State.read({})
    """Only where a frame was waited for, and came."""
