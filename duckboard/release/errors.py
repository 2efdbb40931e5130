from duckboard.errors import Fault, RobotFault


class BadSignature(Fault):
    code = "release.signature"


class BadKey(Fault):
    code = "release.key"


class BadArchive(Fault):
    code = "release.archive"


class WrongArchitecture(Fault):
    code = "release.architecture"


class Downgrade(Fault):
    code = "release.downgrade"


class UnusedSet(Fault):
    code = "release.unused_set"


class CannotStart(Fault):
    code = "release.cannot_start"


class FailedValidation(Fault):
    code = "release.validation"


class RolledBack(Fault):
    """It was switched in, did worse than what it replaced, and was switched out again."""

    code = "release.rolled_back"


class NoRoom(RobotFault):
    code = "release.no_room"


class NotSafe(RobotFault):
    code = "release.not_safe"


class Declined(RobotFault):
    code = "release.declined"


class Busy(RobotFault):
    code = "release.busy"


class NotInstalled(RobotFault):
    code = "release.not_installed"


class SystemdRefused(RobotFault):
    code = "release.systemd"
