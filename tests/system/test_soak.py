"""Two agents, on the emulated bus and on the simulator, meet fault after fault in a seeded order.

It lasts DUCKBOARD_SOAK_S seconds, and at least three rounds.
"""

import contextlib
import functools
import os
import random
import time

import pytest

from duckboard.policy.synthetic import synthetic_model
from tests.support.simulator import simulator
from tests.system.soaked import Soaked, agent_to_soak
from tests.system.soaked_walker import soaked_walker

pytestmark = [pytest.mark.release, pytest.mark.timeout(0)]

SOAK_S = float(os.environ.get("DUCKBOARD_SOAK_S", "1800"))
SEED = int(os.environ.get("DUCKBOARD_SOAK_SEED", "1"))
WARM_ROUNDS = 2
TURN = 3  # each slow fault comes once in this many rounds


def test_an_agent_under_faults_stays_flat_and_tells_the_truth(shared, tmp_path, record_property):
    chance = random.Random(SEED)
    networks = [synthetic_model(seed, hidden=(512, 256, 128), marked=False) for seed in range(3)]
    with contextlib.ExitStack() as stack:
        on_bus = stack.enter_context(soaked_walker(tmp_path / "bus", shared, chance, networks))
        duck = stack.enter_context(contextlib.ExitStack())
        sim = duck.enter_context(simulator(shared, hand="always"))
        agent = stack.enter_context(agent_to_soak(tmp_path / "sim", "", sim.body))
        both = on_bus, (on_sim := Soaked(agent, chance, networks))

        def lost_simulator():
            duck.close()
            on_sim.expect("degraded", "simulator")
            duck.enter_context(simulator(shared, sim.port, "always"))

        quick = [(one, fault) for one in both for fault in one.quick_faults()]
        slow = [(on_sim, lost_simulator), *((on_bus, fault) for fault in on_bus.slow_faults())]
        started, rounds, count, warm = time.monotonic(), 0, 0, []
        while rounds < TURN or time.monotonic() - started < SOAK_S:
            if rounds % TURN == 0:
                chance.shuffle(slow)
            faults = quick + slow[rounds % TURN :: TURN]
            for one, fault in chance.sample(faults, len(faults)):
                one.walk()
                fault()
            count += len(faults)
            rounds += 1
            for one in both:
                one.walk()
                one.load_and_drop()
            if rounds == WARM_ROUNDS:
                warm = [one.footprint() for one in both]

        figures = [f"{count:,} faults in {time.monotonic() - started:.0f} s"]
        on_bus.walk()
        figures.append(on_bus.summary())
        for one, before in zip(both, warm, strict=True):
            figures.append(f"{one.folder.name}: {before} -> {one.footprint()}")
        record_property(f"the soak, seed {SEED}", text := "\n".join(figures))
        print(text)  # shown if what follows fails
        assert on_bus.walked_m > 0.5
        for one, before in zip(both, warm, strict=True):
            # The ring's marks and the allocator's pools fill up over the first minute.
            most = {**before, "memory_mib": before["memory_mib"] + 5}
            one.agent.wait_for(functools.partial(one.fits_within, most))
