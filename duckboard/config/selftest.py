"""[duckboard.selftest]: the limits of `selftest` and `calibrate`, all chosen in emulation."""

from dataclasses import dataclass
from typing import Annotated

from duckboard.schema import Between


@dataclass(frozen=True)
class SelftestSettings:
    gain: Annotated[int, Between(50, 200)] = 100
    max_current_ma: Annotated[int, Between(50, 850)] = 400
    """Twice this for the two joints that carry the head."""
    max_loss_percent: Annotated[float, Between(0, 100)] = 1.0
    weak_ratio: Annotated[float, Between(1, 100)] = 1.3
    max_extra_friction_ma: Annotated[float, Between(0, 2000)] = 80.0
    max_battery_ohms: Annotated[float, Between(0, 100)] = 0.6
    max_level_error_deg: Annotated[float, Between(0, 45)] = 4.0
    max_trim_rad: Annotated[float, Between(0, 0.5)] = 0.2
    max_trim_deg: Annotated[float, Between(0, 30)] = 15.0
