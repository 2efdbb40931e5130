"""From the sweeps' figures to findings. The servos are alike, so each is the others' gauge."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from duckboard import robot
from duckboard.config.selftest import SelftestSettings
from duckboard.servos.bench import Reading
from duckboard.servos.results import (
    WARNING,
    BatteryFigures,
    Finding,
    JointFigures,
    finding,
)
from duckboard.servos.sweep import End, Sweep

# Less than this is the jitter of the measurement.
_LEAST_LAG_STEP_S = 0.04
# Voltage comes in steps of 0.1 V, which a smaller change of load would not show through.
_LEAST_LOAD_STEP_A = 0.15
_REPLACE = "replace the servo, and run `duckboard servo adopt {}`"
_FREE = (
    "with the feet off the ground and the power off, look for a pinched cable, a tight screw or "
    "a broken gear; if it turns freely, its zero is off: run `duckboard calibrate`"
)


@dataclass(frozen=True)
class Judge:
    limits: SelftestSettings
    joints: Mapping[str, JointFigures]
    last: Mapping[str, JointFigures]

    def finding(self, servo_id: int, sweep: Sweep) -> Finding | None:
        joint = robot.JOINT_NAMES[robot.SERVO_IDS.index(servo_id)]
        own, ratio = self.joints[joint], self.limits.weak_ratio
        if sweep.end is End.OUT_OF_RANGE:
            evidence = f"it reads {sweep.readings[0].angle:+.2f} rad, so it was not moved"
            repair = "run `duckboard selftest` without --yes to check its id; else reseat its horn"
            return finding("out_of_range", servo_id, "reads past its stop", evidence, repair)
        moved = f"it moved {own.travel_rad:.2f} rad at up to {own.peak_ma:.0f} mA"
        if sweep.end is End.RAN_AWAY:
            what = "is reversed: it moves away from its goal"
            return finding("reversed", servo_id, what, moved, _REPLACE.format(joint))
        if own.ma_per_rad * ratio < self._usual(joint, "ma_per_rad"):
            evidence = f"{moved}; {self._beside(joint, 'ma_per_rad', '{:.0f} mA for each rad')}"
            return finding("weak", servo_id, "is weak", evidence, _REPLACE.format(joint))
        if sweep.end is not End.DONE:
            return finding("jammed", servo_id, "is jammed", moved, _FREE)
        if own.lag_s is None or own.friction_ma is None:
            return None
        if own.friction_ma > self._usual(joint, "friction_ma") + self.limits.max_extra_friction_ma:
            evidence = self._beside(joint, "friction_ma", "{:.0f} mA of friction")
            return finding("jammed", servo_id, "is stiff, or partly jammed", evidence, _FREE)
        lags, usual = self._beside(joint, "lag_s", "{:.2f} s of lag"), self._usual(joint, "lag_s")
        if self._slower(own.lag_s, usual):
            return finding("weak", servo_id, "is weak", lags, _REPLACE.format(joint))
        if self._slower(usual, own.lag_s * ratio):
            what, repair = "is loose: it follows too easily", "check its horn's screw and its gears"
            return finding("loose", servo_id, what, lags, repair)
        if joint in self.last and (was := self.last[joint].lag_s) and self._slower(own.lag_s, was):
            what, repair = "is slower than at the last test", "test it again soon"
            return finding("slower", servo_id, what, lags, repair, WARNING)
        return None

    def _slower(self, lag_s: float, than_s: float) -> bool:
        return lag_s > max(than_s * self.limits.weak_ratio, than_s + _LEAST_LAG_STEP_S)

    def _usual(self, joint: str, figure: str) -> float:
        """The mirror joint bears the same load, so it counts for half, unless it is far off too."""
        values = [getattr(each, figure) for each in self.joints.values() if each.travel_rad]
        known = [value for value in values if value is not None]
        usual = float(median(known)) if known else 0.0
        mirror, ratio = (
            getattr(self.joints.get(_mirror(joint)), figure, None),
            self.limits.weak_ratio,
        )
        near = mirror is not None and usual / ratio <= mirror <= usual * ratio
        return (usual + mirror) / 2 if mirror and near else usual

    def _beside(self, joint: str, figure: str, layout: str) -> str:
        number = layout.partition(" ")[0]
        others = {
            "as usual here": self._usual(joint, figure),
            "in its mirror joint": getattr(self.joints.get(_mirror(joint)), figure, None),
            "at the last test": getattr(self.last.get(joint), figure, None),
        }
        told = (f"{number.format(v)} {where}" for where, v in others.items() if v is not None)
        return f"{layout.format(getattr(self.joints[joint], figure))}, beside {', '.join(told)}"


def _mirror(joint: str) -> str:
    side, _, part = joint.partition("_")
    return {"left": f"right_{part}", "right": f"left_{part}"}.get(side, "")


def battery_figures(readings: Sequence[Reading]) -> BatteryFigures | None:
    if not readings:
        return None
    _, _, current_ma, volts = np.array(readings).T
    amps, ohms = current_ma / 1000, None
    if np.ptp(amps) >= _LEAST_LOAD_STEP_A:
        ohms = round(max(0.0, -float(np.polyfit(amps, volts, 1)[0])), 2)
    rest = float(np.median(volts[amps <= np.percentile(amps, 10)]))
    return BatteryFigures(
        volts=round(rest, 1), lowest_volts=round(float(volts.min()), 1), ohms=ohms
    )


def battery_findings(battery: BatteryFigures, limits: SelftestSettings) -> Iterator[Finding]:
    if battery.ohms is not None and battery.ohms > limits.max_battery_ohms:
        evidence = (
            f"it fell from {battery.volts} V to {battery.lowest_volts} V, by {battery.ohms} V for "
            f"each ampere, where {limits.max_battery_ohms:g} is the most"
        )
        repair = "clean its contacts and check the power cable; else replace the battery"
        yield finding("battery_sags", None, "the battery sags under load", evidence, repair)
    if battery.volts <= robot.BATTERY_EMPTY_VOLTS:
        what = "the battery is empty, or this is a bench supply"
        repair = "test again on a charged battery"
        yield finding("battery_low", None, what, f"{battery.volts} V at rest", repair, WARNING)
