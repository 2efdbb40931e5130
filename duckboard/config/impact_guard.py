"""The impact guard that [bus] asks for."""

from duckboard.bodies.bus.guard import ImpactGuard
from duckboard.config.settings import BusSettings


def impact_guard(bus: BusSettings) -> ImpactGuard | None:
    if not bus.impact_guard:
        return None
    return ImpactGuard(
        bus.impact_guard_v_min,
        bus.impact_guard_brake_ms,
        bus.impact_guard_decel,
        bus.impact_guard_i_hold_ma,
        bus.impact_guard_v_fast,
        bus.impact_guard_pwm_fast,
    )
