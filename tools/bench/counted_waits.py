"""Runs in the emulated bundle: what an owner waits for, and nothing that depends on the clock.

`start ARGS...` is `duckboard ARGS...` up to its loaded slots. `trial POLICY PLUGIN` is the gate's
trial, of which only the child is counted: its parent just polls, for as long as QEMU takes.
"""

import os
import sys
from pathlib import Path


def start(*arguments: str) -> None:
    from duckboard.agent.daemon import Agent
    from duckboard.cli.main import main

    def load_and_end(agent: Agent, listener: object) -> None:
        agent.changes.start()
        slots = agent.manager.slots
        if slots.broken or slots.errors:
            sys.exit(f"expected seven loaded slots, found {slots.runtime_fault or slots.errors}")
        os._exit(0)  # the gate's helper ends with its parent

    Agent.run = load_and_end  # type: ignore[method-assign, assignment]
    main(arguments, prog_name="duckboard")


def trial(policy: str, plugin: str) -> None:
    from duckboard.config.settings import Settings
    from duckboard.policy.gate import Gate
    from duckboard.trial.entrants import Entrants
    from duckboard.trial.results import Judgement
    from duckboard.trial.short import short_trial

    with Gate(timeout_s=120) as gate:
        lineup = Entrants(gate, "walk", Settings(), Path.cwd()).lineup(Path(policy), {})
        os.environ["QEMU_PLUGIN"] = plugin
        card = short_trial(gate, lineup)
    if card.verdict in (Judgement.FAILED, Judgement.INCONCLUSIVE):
        sys.exit(f"expected a whole trial, found {'; '.join(map(str, card.reasons))}")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
