"""The params with which a client sends a policy's files to the agent."""

from dataclasses import dataclass

PIECE_BYTES = 45 * 1024  # in base64, this and a long name still fit in one line


@dataclass(frozen=True)
class Upload:
    name: str
    """Relative to the model's folder."""
    data: str
    """The file's next piece, in base64."""


@dataclass(frozen=True)
class Store:
    name: str
    digest: str


@dataclass(frozen=True)
class EndUpload:
    keep: bool = False
