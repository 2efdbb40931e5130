"""Our sections of robotd.toml: each key with its type, range and robotd's default."""

import sys
from typing import Annotated, Literal

from msgspec import Meta, Struct

from duckboard.bodies.bus.xl330 import ImpactGuard
from duckboard.quantities import Factor, Fraction, Gain, Seconds, Twist
from duckboard.robot import CONTROL_HZ

Milliseconds = Annotated[float, Meta(ge=0, le=86_400_000)]
Count = Annotated[int, Meta(ge=1, le=1_000_000)]
GravityZ = Annotated[float, Meta(ge=-1, le=1)]
Mode = Literal["walk", "roller"]
Limit = Annotated[float, Meta(ge=0, le=1000)]
Byte = Annotated[int, Meta(ge=0, le=255)]
Word = Annotated[int, Meta(ge=0, le=65_535)]
Acceleration = Annotated[float, Meta(ge=0, le=sys.float_info.max)]

SLOTS = ("walk", "stand", "sitstand", "ground_pick", "kick_left", "kick_right", "roulade")


class BoardSettings(Struct, frozen=True):
    version: Literal["zero3", "beta", "face-board-v1"] = "zero3"


class BusSettings(Struct, frozen=True):
    port: str = "/dev/ttyS2"
    fast_sync_read: bool = True
    impact_guard: bool = False
    impact_guard_v_min: Byte = 6  # rad/s
    impact_guard_brake_ms: Byte = 20
    impact_guard_decel: Word = 400  # rad/s²
    impact_guard_i_hold_ma: Word = 32_767
    impact_guard_v_fast: Annotated[int, Meta(ge=1, le=255)] = 7  # rad/s
    impact_guard_pwm_fast: Annotated[int, Meta(ge=1, le=100)] = 40  # per cent
    battery_voltage_based_pwm_limit: bool = False

    @property
    def guard(self) -> ImpactGuard | None:
        if not self.impact_guard:
            return None
        return ImpactGuard(
            self.impact_guard_v_min,
            self.impact_guard_brake_ms,
            self.impact_guard_decel,
            self.impact_guard_i_hold_ma,
            self.impact_guard_v_fast,
            self.impact_guard_pwm_fast,
        )


class ControlSettings(Struct, frozen=True):
    hz: Annotated[int, Meta(ge=1, le=1000)] = CONTROL_HZ
    cmd_alpha: Fraction = 0.2
    head_alpha: Fraction = 0.2
    publish_velocity_and_load: bool = True


class UpdateGateSettings(Struct, frozen=True):
    min_achieved_hz: Annotated[float, Meta(ge=0, le=1000)] = 45.0
    stall_periods: Count = 25
    max_consecutive_errors: Count = 10
    auto_rollback: bool = False  # the stock updater's
    boot_deadline_s: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 60  # the stock boot check's


class SkillTuning(Struct, frozen=True):
    action_scale: Factor | None = None
    gain_ratio: Factor | None = None


class Skill(Struct, frozen=True):
    name: str
    duration: Seconds | None = None
    path: str | None = None
    command: Twist = (0.0, 0.0, 0.0)
    unwind: Twist = (0.0, 0.0, 0.0)
    unwind_s: Seconds = 0.0
    chain: bool = False
    entry_pose: str | None = None
    params: SkillTuning = SkillTuning()


class PolicySettings(Struct, frozen=True):
    enabled: bool = True
    mode: Mode = "walk"
    walk: str | None = None
    stand: str | None = None
    sitstand: str | None = None
    ground_pick: str | None = None
    kick_left: str | None = None
    kick_right: str | None = None
    roulade: str | None = None
    action_scale: Factor | None = None
    standing_action_scale: Factor = 1.0
    standing_gain_ratio: Factor = 0.8
    gain: Gain = 200
    head_lowpass: Fraction = 0.5
    legs_lowpass: Fraction = 0.7
    ground_pick_period: Annotated[float, Meta(ge=0.1, le=3600)] | None = None
    ground_pick_action_scale: Factor | None = None
    ground_pick_gain_ratio: Factor = 1.0
    voltage_adapt: bool = True
    nominal_voltage: Annotated[float, Meta(ge=1, le=30)] = 7.4
    allow_community: bool = False  # the stock updater's
    accel_vx: Acceleration | None = None
    accel_vy: Acceleration | None = None
    accel_vyaw: Acceleration | None = None
    skill: tuple[Skill, ...] = ()

    @property
    def accel_limits(self) -> tuple[float, float, float]:
        """For vx, vy (m/s²) and vyaw (rad/s²), with this mode's defaults. 0 is unlimited."""
        default_vx = 1.0 if self.mode == "roller" else 0.0
        vx = default_vx if self.accel_vx is None else self.accel_vx
        return vx, self.accel_vy or 0.0, self.accel_vyaw or 0.0


class SafetySettings(Struct, frozen=True):
    deadman_ms: Milliseconds = 500
    fall_gravity_z: GravityZ = -0.5
    fall_debounce_ms: Milliseconds = 200
    gain_limp: Gain = 50
    limp_fall: bool = True
    limp_fall_tilt_z: GravityZ = -0.9
    limp_fall_predict_z: GravityZ = -0.5
    limp_fall_lookahead_ms: Milliseconds = 300
    limp_fall_debounce_ms: Milliseconds = 60
    limp_fall_still_rate: Annotated[float, Meta(ge=0, le=100)] = 1.0
    limp_fall_still_ms: Milliseconds = 200
    limp_fall_max_ms: Milliseconds = 1500
    limp_fall_pose_ms: Milliseconds = 600
    limp_fall_pose_gain: Gain = 160
    limp_fall_arm_ms: Milliseconds = 200
    limp_fall_standup_ms: Milliseconds = 3000
    limp_fall_standup_retries: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 3  # 0 is off
    limp_fall_standup_resume_ms: Milliseconds = 1000
    battery_empty_shutdown: bool = True


class PickupSettings(Struct, frozen=True):
    enabled: bool = True
    model: str | None = None
    """None is the stock daemon's own detector; "none" turns the pause off."""
    pause_threshold: Fraction = 0.8
    resume_threshold: Fraction = 0.35


class GuardSettings(Struct, frozen=True):
    """The limits on commands leave room for all that the gamepad sends."""

    max_vx: Limit | None = None
    max_vy: Limit = 0.3
    max_vyaw: Limit = 1.0
    max_head_rad: Limit = 3.0
    max_pose_z: Limit = 0.04
    max_pose_rad: Limit = 0.35
    runaway_reach_rad: Limit = 8.0
    runaway_step_rad: Limit = 1.5
    runaway_ms: Milliseconds = 120
    max_lost_reads: Fraction = 0.05
    servo_warn_c: Limit = 60.0
    servo_rest_c: Limit = 67.0

    def twist_limits(self, mode: Mode) -> tuple[float, float, float]:
        """By default, what walks are trained on. Rollers take the gamepad's top speed."""
        default_vx = 0.6 if mode == "roller" else 0.4
        return default_vx if self.max_vx is None else self.max_vx, self.max_vy, self.max_vyaw


class SelftestSettings(Struct, frozen=True):
    """The limits of `selftest` and `calibrate`, all chosen in emulation."""

    gain: Annotated[int, Meta(ge=50, le=200)] = 100
    max_current_ma: Annotated[int, Meta(ge=50, le=850)] = 400
    """Twice this for the two joints that carry the head."""
    max_loss_percent: Annotated[float, Meta(ge=0, le=100)] = 1.0
    weak_ratio: Annotated[float, Meta(ge=1, le=100)] = 1.3
    max_extra_friction_ma: Annotated[float, Meta(ge=0, le=2000)] = 55.0
    max_extra_backlash_deg: Annotated[float, Meta(ge=0, le=90)] = 2.0
    max_battery_ohms: Annotated[float, Meta(ge=0, le=100)] = 0.6
    max_level_error_deg: Annotated[float, Meta(ge=0, le=45)] = 7.0
    """Policies are trained with up to 6 degrees."""
    max_trim_rad: Annotated[float, Meta(ge=0, le=0.5)] = 0.2
    max_trim_deg: Annotated[float, Meta(ge=0, le=30)] = 15.0


class DuckboardSettings(Struct, frozen=True):
    """Our own keys, in a section that robotd ignores."""

    trial: bool = True
    guards: GuardSettings = GuardSettings()
    selftest: SelftestSettings = SelftestSettings()


class Settings(Struct, frozen=True):
    board: BoardSettings = BoardSettings()
    bus: BusSettings = BusSettings()
    control: ControlSettings = ControlSettings()
    update_gate: UpdateGateSettings = UpdateGateSettings()
    policy: PolicySettings = PolicySettings()
    safety: SafetySettings = SafetySettings()
    pickup: PickupSettings = PickupSettings()
    duckboard: DuckboardSettings = DuckboardSettings()


def is_off(value: str | None) -> bool:
    return value is not None and value.strip().lower() == "none"
