"""Our sections of robotd.toml: each key with its type, range and robotd's default."""

from dataclasses import dataclass
from typing import Annotated, Literal

from duckboard.robot import CONTROL_HZ
from duckboard.schema import Between

Fraction = Annotated[float, Between(0, 1)]
Factor = Annotated[float, Between(0, 10)]
Seconds = Annotated[float, Between(0, 3600)]
Milliseconds = Annotated[float, Between(0, 86_400_000)]
Count = Annotated[int, Between(1, 1_000_000)]
GravityZ = Annotated[float, Between(-1, 1)]
MAX_GAIN = 16_383  # the top of the XL330's position P register
Gain = Annotated[int, Between(0, MAX_GAIN)]
# Far past anything a duck can do, and far below what overflows a network's float32.
Command = Annotated[float, Between(-1000, 1000)]
Twist = tuple[Command, Command, Command]
Mode = Literal["walk", "roller"]

SLOTS = ("walk", "stand", "sitstand", "ground_pick", "kick_left", "kick_right", "roulade")


@dataclass(frozen=True)
class BoardSettings:
    version: Literal["zero3", "beta"] = "zero3"


@dataclass(frozen=True)
class BusSettings:
    port: str = "/dev/ttyS2"
    fast_sync_read: bool = True


@dataclass(frozen=True)
class ControlSettings:
    hz: Annotated[int, Between(1, 1000)] = CONTROL_HZ
    cmd_alpha: Fraction = 0.2
    head_alpha: Fraction = 0.2
    publish_velocity_and_load: bool = True


@dataclass(frozen=True)
class UpdateGateSettings:
    min_achieved_hz: Annotated[float, Between(0, 1000)] = 45.0
    stall_periods: Count = 25
    max_consecutive_errors: Count = 10
    auto_rollback: bool = False  # the stock updater's


@dataclass(frozen=True)
class SkillTuning:
    action_scale: Factor | None = None
    gain_ratio: Factor | None = None


@dataclass(frozen=True)
class Skill:
    name: str
    duration: Seconds | None = None
    path: str | None = None
    command: Twist = (0.0, 0.0, 0.0)
    unwind: Twist = (0.0, 0.0, 0.0)
    unwind_s: Seconds = 0.0
    chain: bool = False
    params: SkillTuning = SkillTuning()


@dataclass(frozen=True)
class PolicySettings:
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
    ground_pick_period: Annotated[float, Between(0.1, 3600)] | None = None
    ground_pick_action_scale: Factor | None = None
    ground_pick_gain_ratio: Factor = 1.0
    voltage_adapt: bool = True
    nominal_voltage: Annotated[float, Between(1, 30)] = 7.4
    allow_community: bool = False  # the stock updater's
    skill: tuple[Skill, ...] = ()


@dataclass(frozen=True)
class SafetySettings:
    deadman_ms: Milliseconds = 500
    fall_gravity_z: GravityZ = -0.5
    fall_debounce_ms: Milliseconds = 200
    gain_limp: Gain = 50
    limp_fall: bool = True
    limp_fall_tilt_z: GravityZ = -0.9
    limp_fall_predict_z: GravityZ = -0.5
    limp_fall_lookahead_ms: Milliseconds = 300
    limp_fall_debounce_ms: Milliseconds = 60
    limp_fall_still_rate: Annotated[float, Between(0, 100)] = 1.0
    limp_fall_still_ms: Milliseconds = 200
    limp_fall_max_ms: Milliseconds = 1500
    limp_fall_pose_ms: Milliseconds = 600
    limp_fall_pose_gain: Gain = 160
    battery_empty_shutdown: bool = True


@dataclass(frozen=True)
class Settings:
    board: BoardSettings = BoardSettings()
    bus: BusSettings = BusSettings()
    control: ControlSettings = ControlSettings()
    update_gate: UpdateGateSettings = UpdateGateSettings()
    policy: PolicySettings = PolicySettings()
    safety: SafetySettings = SafetySettings()


def is_off(value: str | None) -> bool:
    return value is not None and value.strip().lower() == "none"
