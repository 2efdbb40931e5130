"""Names a worn part from the joints' figures. The servos are alike, so each gauges the others."""

from collections.abc import Iterator, Mapping
from statistics import median
from typing import Literal

from msgspec import Struct

from duckboard import robot
from duckboard.config.settings import SelftestSettings
from duckboard.servos.findings import FAILED, WARNING, ServoFinding, Severity, finding
from duckboard.servos.record import Battery, Measures
from duckboard.servos.sweep import CARRY_THE_HEAD

Wear = Literal["weak", "friction", "backlash", "offset", "jammed", "reversed", "loose"]

_REPLACE = "replace the servo, and run `duckboard servo adopt {}`"
_FREE = "with the power off, look for a pinched cable, a tight screw or a broken gear"
_WORDS: dict[Wear, tuple[str, str]] = {
    "weak": ("is weak", _REPLACE),
    "friction": ("has too much friction", f"{_FREE}; if there is none, {_REPLACE}"),
    "backlash": (
        "has too much backlash",
        f"tighten its horn's screw; if that is tight, {_REPLACE}",
    ),
    "offset": ("has an offset", "check its horn's screw, and run `duckboard calibrate {}`"),
    "jammed": (
        "is jammed",
        f"{_FREE}; if it turns freely, its motor is weak or dead, or its id or its zero is wrong",
    ),
    "reversed": ("is reversed: it moves away from its goal", _REPLACE),
    "loose": (
        "is loose on its servo",
        "tighten its horn's screw, or replace the horn; then run `duckboard calibrate {}`",
    ),
}
# No figure is published, so this allows for twice a plastic gearbox's loss.
_METAL_LOSS = 0.35
# The limp head flops about, and strikes hard, so its joints' figures scatter more.
_HEAD_SLACK = 1.5
# Less than this is the jitter of the measurement.
_LEAST_LAG_STEP_S = 0.07


def worn(kind: Wear, servo_id: int, evidence: str, severity: Severity = FAILED) -> ServoFinding:
    """The one wording and repair of each kind, however it was measured."""
    joint, (what, repair) = robot.joint_name(servo_id), _WORDS[kind]
    return finding(kind, servo_id, f"{joint} {what}", evidence, repair.format(joint), severity)


class Comparison(Struct, frozen=True):
    limits: SelftestSettings
    joints: Mapping[str, Measures]
    baseline: Mapping[str, Measures]

    def judge(self, servo_id: int) -> ServoFinding | None:
        """Of a joint that made all its strokes."""
        joint = robot.joint_name(servo_id)
        own = self.joints[joint]
        # Backlash spoils the other figures, so it comes first.
        if self._has_play(joint):
            evidence = self._beside(joint, "backlash_deg", "{:.1f} degrees of play each way")
            return worn("backlash", servo_id, evidence)
        share = 1.0 if own.strength is None else own.strength / self._usual(joint, "strength")
        if self._is_stiff(joint, min(share, 1)):
            evidence = self._beside(joint, "friction_ma", "{:.0f} mA in the motor to turn it")
            return worn("friction", servo_id, evidence)
        if share * self._weak_ratio(joint) < 1:
            return worn("weak", servo_id, self._beside(joint, "strength", "{:.2f} of full torque"))
        if None in (own.friction_ma, own.strength, own.backlash_deg):
            evidence = "it moved, but its readings were too few or too uneven"
            repair = "stop other programs, let the robot hang still, and run `duckboard selftest`"
            message = f"{joint} was not fully measured"
            return finding("unchecked", servo_id, message, evidence, repair, WARNING)
        if decline := self._decline(joint):
            message, repair = f"{joint} is slower than it was", "test it again soon"
            return finding("slower", servo_id, message, decline, repair, WARNING)
        return None

    def _has_play(self, joint: str) -> bool:
        slack = _HEAD_SLACK if joint in CARRY_THE_HEAD else 1
        return self._excess(joint, "backlash_deg") > slack * self.limits.max_extra_backlash_deg

    def _is_stiff(self, joint: str, strength: float = 1) -> bool:
        own = self.joints[joint]
        if own.friction_ma is None:
            return False
        most_ma = self._usual(joint, "friction_ma") + self.limits.max_extra_friction_ma
        if may_have_metal_gears(joint):
            most_ma += _METAL_LOSS * (own.load_ma or 0) * strength
        # A weak motor needs more current for the same friction.
        return own.friction_ma * strength > most_ma

    def _decline(self, joint: str) -> str | None:
        """Only the baseline shows what all joints share."""
        now, was, ratio = self.joints[joint], self.baseline.get(joint), self.limits.weak_ratio
        if was is None:
            return None
        least = (was.strength or 0) / ratio  # the neck's depends on how the head lies
        if joint != "neck_pitch" and now.strength is not None and now.strength < least:
            return self._beside(joint, "strength", "{:.2f} of full torque")
        if was.lag_s and (now.lag_s or 0) > max(was.lag_s * ratio, was.lag_s + _LEAST_LAG_STEP_S):
            return self._beside(joint, "lag_s", "{:.2f} s of lag")
        return None

    def _weak_ratio(self, joint: str) -> float:
        return float(self.limits.weak_ratio ** (_HEAD_SLACK if joint == "neck_pitch" else 1))

    def _excess(self, joint: str, figure: str) -> float:
        own = getattr(self.joints[joint], figure)
        return 0.0 if own is None else float(own - self._usual(joint, figure))

    def _usual(self, joint: str, figure: str) -> float:
        """The mirror joint bears the same load, so it counts for half, unless it is far off too."""
        values = (getattr(each, figure) for each in self.joints.values())
        usual = max(float(median(value for value in values if value is not None)), 1e-3)
        other = mirror_of(joint)
        mirror = getattr(self.joints.get(other), figure, None)
        # Friction makes a joint seem stronger, and its sound mirror would then seem weak.
        if mirror and figure == "strength" and (self._is_stiff(other) or self._has_play(other)):
            return usual
        ratio = self.limits.weak_ratio
        return (usual + mirror) / 2 if mirror and 1 / ratio <= mirror / usual <= ratio else usual

    def _beside(self, joint: str, figure: str, layout: str) -> str:
        number = layout.partition(" ")[0]
        others = {
            "as usual here": self._usual(joint, figure),
            "in its mirror joint": getattr(self.joints.get(mirror_of(joint)), figure, None),
            "in the last sound test": getattr(self.baseline.get(joint), figure, None),
        }
        told = (f"{number.format(v)} {where}" for where, v in others.items() if v is not None)
        return f"{layout.format(getattr(self.joints[joint], figure))}, beside {', '.join(told)}"


def may_have_metal_gears(joint: str) -> bool:
    return joint.endswith(("hip_pitch", "knee", "neck_pitch"))


def mirror_of(joint: str) -> str:
    """Empty for a joint of the head."""
    side, _, part = joint.partition("_")
    return {"left": f"right_{part}", "right": f"left_{part}"}.get(side, "")


def sag_findings(battery: Battery, limits: SelftestSettings) -> Iterator[ServoFinding]:
    if battery.ohms is not None and battery.ohms > limits.max_battery_ohms:
        evidence = (
            f"it fell from {battery.volts} V to {battery.lowest_volts} V, by {battery.ohms} V for "
            f"each ampere, where {limits.max_battery_ohms:g} is the most"
        )
        repair = "clean its contacts and check the power cable; else replace the battery"
        yield finding("battery_sags", None, "the battery sags under load", evidence, repair)
