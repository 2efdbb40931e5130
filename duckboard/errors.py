"""The one shape of every failure: what was expected, what was found, whom to blame, what to do."""

from enum import StrEnum
from pathlib import Path
from typing import ClassVar, Self

from msgspec import Struct


class Blame(StrEnum):
    FILE = "file"
    CONFIG = "config"
    ROBOT = "robot"
    INSTALLATION = "installation"


class Notice(Struct, frozen=True):
    """A warning or a reason. Programs read the code, and people the text."""

    code: str
    text: str

    def __str__(self) -> str:
        return self.text


class Fault(Exception):
    """A failure that a person can act on. Subclasses set `code` and `blame`."""

    code: ClassVar[str] = "fault"
    blame: ClassVar[Blame] = Blame.FILE
    denied = False
    """This user lacks a permission, so the fault says nothing of the file itself."""

    def __init__(
        self, message: str, *, expected: str, found: str, fix: str, path: Path | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.expected = expected
        self.found = found
        self.fix = fix
        self.path = path

    @classmethod
    def recast(cls, fault: "Fault", path: Path) -> Self:
        """The same failure, with this class's code and blame."""
        new = cls(fault.message, expected=fault.expected, found=fault.found, fix=fault.fix)
        new.path, new.denied = path, fault.denied
        return new

    def without_traceback(self) -> Self:
        """For a fault that is kept: its traceback would keep a refused model in memory."""
        self.__context__ = self.__cause__ = None
        return self.with_traceback(None)

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message

    def __reduce__(self) -> tuple[object, ...]:
        # Exception's own pickling would call __init__ without the keyword arguments.
        return Exception.__new__, (type(self), self.message), self.__dict__

    @property
    def exit_code(self) -> int:
        return 3 if self.blame is Blame.INSTALLATION else 1

    def to_json(self) -> dict[str, str | None]:
        return {
            "code": self.code,
            "message": self.message,
            "expected": self.expected,
            "found": self.found,
            "blame": self.blame.value,
            "path": str(self.path) if self.path else None,
            "fix": self.fix,
        }


class ConfigFault(Fault):
    code = "config"
    blame = Blame.CONFIG


class RobotFault(Fault):
    code = "robot"
    blame = Blame.ROBOT


class InstallationFault(Fault):
    code = "installation"
    blame = Blame.INSTALLATION
