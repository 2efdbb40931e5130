import contextlib
import json
import socket
import threading

import numpy as np
import pytest

from duckboard import robot
from duckboard.bodies.body import BodyFault, Sample
from duckboard.bodies.choose import make_body
from duckboard.bodies.fake import FakeBody
from duckboard.bodies.sim import SimBody
from tests.support.simulator import simulator

IMU = {"gyro": [0, 0, 0], "gravity": [0, 0, -1], "quat": [1, 0, 0, 0]}
GOOD = {"positions": [1] * 15, "velocities": [0] * 15, "imu": IMU}


def line(**changes):
    return json.dumps(GOOD | changes).encode() + b"\n"


@contextlib.contextmanager
def body_that_hears(reply, hello=b'{"protocol":1}\n'):
    """A body whose simulator says `hello`, then `reply`, then hangs up."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as link, link.makefile("rb") as requests:
                for answer in (hello, reply):
                    if requests.readline():
                        with contextlib.suppress(ConnectionError):
                            link.sendall(answer)

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        with contextlib.closing(SimBody(*server.getsockname(), timeout_s=60)) as body:
            yield body
        thread.join()


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        (line(positions=[0] * 14), "`positions` is not 15 finite numbers"),
        (line(positions=["0"] * 15), "`positions`"),
        (line(positions=[10**400] * 15), "`positions`"),
        (line(velocities=[float("nan")] * 15), "`velocities`"),
        (line(currents_ma=[[0], 0]), "wrongly"),
        (line(imu=[]), "`gyro`"),
        (b'{"error":"no duck"}\n', "no duck"),
        (b"[]\n", "not a JSON object"),
        (b"\xff\n", "wrongly"),
        (b"[" * 50_000 + b"\n", "wrongly"),
        (b" " * 100_000, "longer than"),
        (b'{"posi', "closed the link"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_is_a_fault_that_drops_the_link_and_keeps_the_sample(reply, named):
    sample = Sample()
    with body_that_hears(reply) as body:
        body.connect()
        with pytest.raises(BodyFault, match=named):
            body.read(sample)
        with pytest.raises(BodyFault, match="not connected"):
            body.read(sample)
    assert sample.values.tolist() == Sample().values.tolist()


def test_currents_are_optional_and_extras_are_ignored():
    sample = Sample()
    with body_that_hears(line(currents_ma=[7] * 15, weather="fine")) as body:
        body.connect()
        body.read(sample)
    assert (sample.has_currents, sample.currents_ma[0], sample.positions[0]) == (True, 7, 1)


def test_another_protocol_is_refused():
    with (
        body_that_hears(b"", hello=b'{"protocol":2}\n') as body,
        pytest.raises(BodyFault, match="speaks protocol 2"),
    ):
        body.connect()


def test_a_simulator_that_says_nothing_times_out():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(BodyFault, match="does not answer: timed out"),
    ):
        SimBody(*server.getsockname()).connect()


def test_the_simulated_duck_turns_its_head(shared):
    sample, targets = Sample(), np.array(robot.HOME_POSE)
    targets[7] = 0.3
    with simulator(shared) as sim, contextlib.closing(SimBody("127.0.0.1", sim.port, 60)) as body:
        body.connect()
        body.set_gain(200)
        body.set_torque(True)
        for _ in range(15):
            body.write(targets)
        body.read(sample)
        assert body.read_vitals().volts == 7.4
    assert sample.positions[7] == pytest.approx(0.3, abs=0.1)
    assert (sample.imu_ready, sample.has_currents) == (True, True)


def test_the_fake_body_follows_its_targets_only_under_torque():
    body, sample = FakeBody(), Sample()
    for torque, expected in ((False, robot.HOME_POSE), (True, (0.5,) * 15)):
        body.set_torque(torque)
        body.write(np.full(15, 0.5))
        body.read(sample)
        assert tuple(sample.positions) == expected


@pytest.mark.parametrize(
    "spec", ["", "sim", "sim:7801", "sim:h:0", "sim:h:65536", "sim:h:x", "x:h:1"]
)
def test_a_spec_that_names_no_body_is_refused(spec):
    with pytest.raises(ValueError, match="bus, fake or sim:HOST:PORT"):
        make_body(spec)
