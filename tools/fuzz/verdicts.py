"""Puts mutants through the gate, and some through a running agent, which must agree with it."""

import random
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct, field

from duckboard.client.errors import Refused
from duckboard.config.settings import SLOTS
from duckboard.errors import Fault
from duckboard.model.errors import PolicyFault
from duckboard.policy.gate import Gate, Verdict
from duckboard.policy.synthetic import write_synthetic
from duckboard.protocol.policies import Slot
from tools.bench.programs import Agent, loaded_agent
from tools.fuzz.mutants import Original, mutant
from tools.fuzz.properties import require_clear
from tools.host.programs import progress


class Tally(Struct):
    damage: Counter[str] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    agent: Counter[str] = field(default_factory=Counter)
    failure: str | None = None


def judge_mutants(
    originals: Sequence[Original], numbers: Iterable[int], agent_every: int, folder: Path
) -> Tally:
    """A mutant depends only on its number. The first to fail ends the run, and is kept."""
    tally = Tally()
    good = write_synthetic(folder / "good.onnx")
    slots = "".join(f'{slot} = "{good.name}"\n' for slot in SLOTS)
    (folder / "robotd.toml").write_text(f"[policy]\n{slots}")
    with Gate() as gate, loaded_agent(folder) as agent:
        for done, number in enumerate(numbers, 1):
            chance = random.Random(number)
            original = chance.choice(originals)
            kind, files = mutant(original, chance)
            path = folder / f"mutant-{number}" / original.name
            for name, content in files.items():
                (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
                (path.parent / name).write_bytes(content)
            tally.damage[kind] += 1
            try:
                verdict = _verdict(gate, path)
                tally.verdicts[verdict.code if isinstance(verdict, Fault) else "accepted"] += 1
                # Whatever harms the gate's child would harm the agent, if it got that far.
                if number % agent_every == 0 or getattr(verdict, "code", "") == "policy.harmful":
                    tally.agent[_load(agent, path, verdict)] += 1
                    assert "Traceback" not in (folder / "agent.log").read_text(errors="replace")
            except Exception as error:  # noqa: BLE001  (any is a finding)
                tally.failure = f"{path}: {error!r}"
                break
            shutil.rmtree(path.parent)
            if done % 1000 == 0:
                progress(f"{done:,} mutants")
    return tally


def _verdict(gate: Gate, path: Path) -> Verdict | PolicyFault:
    """A fault of any other kind would blame the runtime for a bad file."""
    try:
        return gate.validate(path, run=True)
    except PolicyFault as fault:
        require_clear(fault)
        return fault


def _load(agent: Agent, path: Path, verdict: Verdict | PolicyFault) -> str:
    def walk_slot() -> Slot:
        agent.wait_until("a load's end", lambda: not agent.client.policies().pending)
        return agent.client.policies().slots[SLOTS.index("walk")]

    before, refusal = walk_slot(), None
    try:
        agent.client.load_policy("walk", path)
    except Refused as refused:
        refusal = refused
    after = walk_slot()
    if isinstance(verdict, Verdict):
        assert (after.digest, after.error) == (verdict.digest, None), (refusal, after)
        return "loaded"
    assert after.digest == before.digest, f"it loaded what the gate refuses: {verdict}"
    assert refusal.reason_code if refusal else after.error, "it gave no reason"
    return "refused" if refusal else "failed its warm-up"
