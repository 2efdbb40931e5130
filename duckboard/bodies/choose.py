"""From the text of `--body` to a body that is no robot."""

from pathlib import Path

from duckboard.bodies.body import Body
from duckboard.bodies.fake import SlowFakeBody
from duckboard.robot import CONTROL_HZ


def make_body(spec: str, *, hz: int = CONTROL_HZ, figures_file: Path | None = None) -> Body:
    """Connects to nothing. Raises ValueError for a spec that names no such body.

    `bus` needs the config and the calibration, so only `agent.servo_bus.bus_body` builds it.
    """
    if spec == "fake":
        return SlowFakeBody()
    if spec == "twin":
        from duckboard.bodies.twin.body import TwinBody
        from duckboard.bodies.twin.figures import NOMINAL
        from duckboard.bodies.twin.figures_file import read_figures
        from duckboard.bodies.twin.physics import Twin

        return TwinBody(Twin(read_figures(figures_file) if figures_file else NOMINAL, hz=hz))
    kind, _, address = spec.partition(":")
    host, _, number = address.rpartition(":")
    if kind == "sim" and host and number.isdecimal() and 0 < int(number) < 1 << 16:
        from duckboard.bodies.sim import SimBody

        return SimBody(host.strip("[]"), int(number))
    raise ValueError(f"expected twin, bus, fake or sim:HOST:PORT, found {spec!r}")
