"""[duckboard.selftest]: the limits of `selftest` and `calibrate`, all chosen in emulation."""

from typing import Annotated

from msgspec import Meta, Struct


class SelftestSettings(Struct, frozen=True):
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
