"""From the text of `--body` to a body."""

from duckboard.bodies.body import Body
from duckboard.bodies.bus.body import BusBody
from duckboard.bodies.fake import FakeBody
from duckboard.bodies.sim import SimBody
from duckboard.robot import CONTROL_HZ


def make_body(
    spec: str,
    *,
    port: str = "",
    fast_sync_read: bool = True,
    board: str = "zero3",
    hz: int = CONTROL_HZ,
) -> Body:
    """Opens nothing. Raises ValueError for a spec that names no body."""
    if spec == "bus":
        return BusBody(port, fast_sync_read=fast_sync_read, board=board)
    if spec == "fake":
        return FakeBody()
    if spec == "twin":
        from duckboard.bodies.twin.body import TwinBody
        from duckboard.bodies.twin.physics import Twin

        return TwinBody(Twin(hz=hz))
    kind, _, address = spec.partition(":")
    host, _, number = address.rpartition(":")
    if kind == "sim" and host and number.isdecimal() and 0 < int(number) < 1 << 16:
        return SimBody(host.strip("[]"), int(number))
    raise ValueError(f"expected twin, bus, fake or sim:HOST:PORT, found {spec!r}")
