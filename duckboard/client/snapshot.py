"""What a daemon says of itself at one moment."""

from duckboard.protocol.answers import Hello, Status
from duckboard.protocol.health import Health
from duckboard.protocol.jsonrpc import Json
from duckboard.protocol.message import Message
from duckboard.protocol.policies import Policies, PolicyFile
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

    def to_json(self) -> Json:
        """Each part that was given, as it was received."""
        parts = {name: getattr(self, name) for name in Snapshot.__struct_fields__}
        return {name: part.to_json() for name, part in parts.items() if part}

    @property
    def slots(self) -> dict[str, PolicyFile]:
        """Each slot by its name, and each other skill as `skill NAME`."""
        slots: dict[str, PolicyFile] = {slot.slot: slot for slot in self.policies.slots}
        return slots | {f"skill {s.name}": s for s in self.agent.skills if s.name not in slots}
