"""The params with which a client sends a policy's files to the agent."""

from msgspec import Struct

PIECE_BYTES = 45 * 1024  # in base64, this and a long name still fit in one line


class Upload(Struct, frozen=True):
    name: str
    """Relative to the model's folder."""
    data: str
    """The file's next piece, in base64."""


class Store(Struct, frozen=True):
    name: str
    digest: str


class EndUpload(Struct, frozen=True):
    keep: bool = False
