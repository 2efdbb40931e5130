"""Every finding that `doctor` can make. The ids are stable: docs/troubleshooting.md lists them."""

from enum import Enum, StrEnum, auto

from msgspec import Struct


class Severity(StrEnum):
    """Worst first. A note is a state that is no fault."""

    FAILED = "failed"
    WARNING = "warning"
    NOTE = "note"


class Effect(Enum):
    """What a finding means for walking, worst first."""

    STOPS = auto()
    STOPS_A_START = auto()
    """The fault is on the disk: a daemon that has already loaded its policies walks on."""
    PAUSES = auto()
    DOUBT = auto()
    NONE = auto()


class Kind(Struct, frozen=True):
    severity: Severity
    effect: Effect = Effect.NONE
    explains: tuple[str, ...] = ()
    """Findings that, beside this one, are only its consequences."""


FAILED, WARNING, NOTE = Severity
STOPS, STOPS_A_START, PAUSES, DOUBT, NONE = Effect

_DEAD = ("daemon.not_running", "daemon.restarts")
_UNWELL = ("daemon.unhealthy", "daemon.degraded")
_LATE = ("loop.slow", "loop.missed_ticks")
_NO_ANSWERS = ("servos.no_bus", "servos.unpowered", "servos.missing", "servos.read_errors")
_HELD = ("robot.not_enabled", "robot.stopped", "robot.gravity_unknown", "imu.not_ready")
_REFUSED = ("robot.not_enabled", "robot.stopped")
_CUT_OFF = (*_UNWELL, *_HELD, *_LATE, "loop.stalled")
_NO_POLICY = ("daemon.unhealthy", "policy.refused", "robot.not_enabled")

CATALOG = {
    "check.crashed": Kind(FAILED, DOUBT),
    "check.hung": Kind(FAILED, DOUBT),
    "check.no_permission": Kind(WARNING),
    "runtime.missing": Kind(FAILED, STOPS_A_START, _NO_POLICY),
    "runtime.too_old": Kind(FAILED, STOPS_A_START, _NO_POLICY),
    "runtime.broken": Kind(FAILED, STOPS_A_START, _NO_POLICY),
    "runtime.system_missing": Kind(FAILED, STOPS_A_START, (*_NO_POLICY, *_DEAD)),
    "runtime.system_too_old": Kind(FAILED, STOPS_A_START, (*_NO_POLICY, *_DEAD)),
    "runtime.system_lacks_model": Kind(FAILED, STOPS_A_START, (*_NO_POLICY, "daemon.degraded")),
    "config.invalid": Kind(FAILED, STOPS_A_START, (*_DEAD, "daemon.change_failed")),
    "config.upper_ignored": Kind(FAILED, NONE, ("daemon.degraded", "daemon.change_failed")),
    "config.missing": Kind(WARNING),
    "config.unknown_key": Kind(WARNING),
    "config.doubtful_value": Kind(WARNING),
    "config.other_servos": Kind(FAILED, STOPS_A_START, _DEAD),
    "config.slot": Kind(FAILED),
    "policy.set_missing": Kind(FAILED),
    "policy.missing": Kind(FAILED),
    "policy.unreadable": Kind(FAILED),
    "policy.too_large": Kind(FAILED),
    "policy.not_a_model": Kind(FAILED),
    "policy.side_file": Kind(FAILED),
    "policy.too_new": Kind(FAILED),
    "policy.manifest": Kind(FAILED),
    "policy.will_not_open": Kind(FAILED),
    "policy.contract": Kind(FAILED),
    "policy.shape": Kind(FAILED),
    "policy.harmful": Kind(FAILED),
    "policy.step": Kind(FAILED),
    "policy.refused": Kind(FAILED, NONE, _UNWELL),
    "policy.synthetic": Kind(FAILED),
    "policy.suspect": Kind(WARNING),
    "policy.failed_trial": Kind(WARNING),
    "policy.inconclusive": Kind(NOTE),
    "policy.slow": Kind(WARNING, NONE, _LATE),
    "daemon.not_running": Kind(FAILED, STOPS, ("robot.gravity_unknown",)),
    "daemon.stopped": Kind(NOTE, PAUSES),
    "daemon.silent": Kind(FAILED, STOPS, ("robot.gravity_unknown",)),
    "daemon.forbidden": Kind(FAILED, DOUBT, ("robot.gravity_unknown",)),
    "daemon.socket_blocked": Kind(FAILED, STOPS, (*_DEAD, "robot.gravity_unknown")),
    "daemon.socket_permissions": Kind(WARNING),
    "daemon.none_enabled": Kind(FAILED, STOPS_A_START, _DEAD),
    "daemon.take_over_temporary": Kind(WARNING),
    "daemon.take_over_undone": Kind(WARNING),
    "daemon.unhealthy": Kind(FAILED, STOPS),
    "daemon.degraded": Kind(WARNING),
    "daemon.restarts": Kind(WARNING),
    "daemon.change_failed": Kind(WARNING, NONE, ("daemon.degraded",)),
    "daemon.recorder": Kind(WARNING),
    "daemon.stale_policy": Kind(WARNING),
    "daemon.stale_config": Kind(WARNING),
    "daemon.stale_release": Kind(WARNING),
    "loop.stalled": Kind(FAILED, STOPS, ("daemon.unhealthy", *_HELD)),
    "loop.slow": Kind(FAILED, STOPS, ("daemon.unhealthy", "loop.missed_ticks")),
    "loop.missed_ticks": Kind(WARNING),
    "loop.step_failed": Kind(WARNING, NONE, ("daemon.degraded",)),
    "robot.fake_body": Kind(NOTE, PAUSES, ("robot.gravity_unknown",)),
    "robot.policy_disabled": Kind(NOTE, PAUSES, ("robot.not_enabled",)),
    "robot.fallen": Kind(NOTE, PAUSES),
    "robot.not_enabled": Kind(NOTE, PAUSES),
    "robot.seated": Kind(NOTE, PAUSES),
    "robot.roller_mode": Kind(NOTE, PAUSES),
    "robot.runaway": Kind(FAILED, STOPS, ("daemon.degraded", "robot.not_enabled", "robot.fallen")),
    "robot.parked": Kind(FAILED, STOPS, ("daemon.degraded", "robot.not_enabled", "robot.fallen")),
    "robot.joint_stalled": Kind(
        FAILED, STOPS, ("daemon.degraded", "robot.not_enabled", "robot.fallen")
    ),
    "robot.keeps_falling": Kind(FAILED, STOPS, ("robot.fallen",)),
    "robot.stopped": Kind(WARNING, PAUSES, ("robot.not_enabled",)),
    "robot.body_pose": Kind(NOTE, PAUSES),
    "robot.picked_up": Kind(NOTE, PAUSES),
    "robot.no_detector": Kind(WARNING),
    "robot.limited": Kind(NOTE),
    "robot.no_commands": Kind(NOTE),
    "robot.gravity": Kind(FAILED, NONE, ("robot.fallen",)),
    "robot.gravity_unknown": Kind(FAILED),
    "board.hot": Kind(WARNING, NONE, ("board.throttled", *_LATE)),
    "board.throttled": Kind(WARNING, NONE, _LATE),
    "board.cores_offline": Kind(WARNING, NONE, _LATE),
    "board.cpu_busy": Kind(WARNING, NONE, _LATE),
    "board.memory_low": Kind(WARNING),
    "board.disk_full": Kind(WARNING, NONE, ("daemon.recorder",)),
    "board.state_read_only": Kind(WARNING, NONE, ("daemon.recorder",)),
    "board.clock_unset": Kind(WARNING),
    "bus.port_missing": Kind(FAILED, STOPS, (*_NO_ANSWERS, *_CUT_OFF)),
    "bus.login_console": Kind(FAILED, STOPS, (*_NO_ANSWERS, *_CUT_OFF)),
    "bus.kernel_console": Kind(WARNING, NONE, ("servos.read_errors",)),
    "bus.port_held": Kind(FAILED, STOPS, (*_NO_ANSWERS, *_CUT_OFF)),
    "servos.not_surveyed": Kind(WARNING),
    "servos.no_bus": Kind(FAILED, STOPS, _CUT_OFF),
    "servos.unpowered": Kind(FAILED, STOPS, _CUT_OFF),
    "servos.missing": Kind(FAILED, STOPS, (*_CUT_OFF, "servos.loses_replies")),
    "servos.factory_fresh": Kind(FAILED, STOPS, _HELD),
    "servos.read_errors": Kind(FAILED, STOPS, (*_CUT_OFF, "servos.loses_replies")),
    "servos.lost_reads": Kind(WARNING, NONE, ("daemon.degraded", *_LATE)),
    "servos.old_firmware": Kind(FAILED, STOPS, _CUT_OFF),
    "servos.wrong_setting": Kind(FAILED, NONE, ("daemon.degraded",)),
    "servos.hardware_error": Kind(
        FAILED, STOPS, ("daemon.degraded", "robot.not_enabled", "robot.stopped")
    ),
    "servos.motion_setting": Kind(FAILED, STOPS, ("daemon.degraded", *_REFUSED)),
    "servos.out_of_range": Kind(FAILED, STOPS, _REFUSED),
    "servos.protection_setting": Kind(WARNING),
    "servos.swapped": Kind(FAILED, STOPS, ("servos.wrong_setting",)),
    "servos.wrong_model": Kind(FAILED, STOPS, ("robot.not_enabled",)),
    "servos.loses_replies": Kind(WARNING),
    "selftest.failed": Kind(FAILED, STOPS, ("robot.not_enabled",)),
    "selftest.unreadable": Kind(WARNING),
    "fit.finding": Kind(WARNING),
    "fit.unreadable": Kind(WARNING),
    "calibration.unusable": Kind(WARNING),
    "servos.hot": Kind(WARNING),
    "imu.missing": Kind(FAILED, STOPS, _CUT_OFF),
    "imu.frozen": Kind(FAILED, STOPS, ("daemon.degraded", *_HELD)),
    "imu.not_ready": Kind(FAILED, STOPS, ("robot.not_enabled", "robot.gravity_unknown")),
    "battery.empty": Kind(FAILED, STOPS, ("robot.not_enabled", "robot.seated", "robot.stopped")),
    "battery.low": Kind(WARNING),
    "vetbook.damaged": Kind(WARNING),
    "installation.damaged": Kind(FAILED),
    "installation.policy_set_damaged": Kind(FAILED),
    "installation.on_trial": Kind(WARNING),
}
