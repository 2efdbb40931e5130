"""Opens networks for this body: unknown bytes through the gate, and one copy for each digest."""

from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from msgspec import structs

from duckboard.allocator import release_memory
from duckboard.errors import Fault
from duckboard.files import MIB
from duckboard.model.errors import PolicyFault
from duckboard.model.file import Model
from duckboard.policy.examination import checked_manifest, describe
from duckboard.policy.gate import Gate, Verdict
from duckboard.policy.known_files import KnownFile, KnownFiles
from duckboard.policy.network import Network, open_network, warm_network
from duckboard.slots.plan import Plan
from duckboard.slots.validation import Outcome, Validation, validate_slots
from duckboard.slots.verdict import require_fit_for_bus

# The unit allows 512 MiB. The agent and the gate's helper take about 110 of them, and opening the
# largest file about 200 more for a moment.
BUDGET = 192 * MIB
# For all that is open at once: at startup, which refuses only what could not have run, and while
# old networks wait for their swap.
CEILING = 352 * MIB

SLOW = "policy.slow"
Admit = Callable[[Verdict], None]  # may refuse a file, before it is opened in this process


class OverBudget(PolicyFault):
    code = "policy.over_budget"


class Opener:
    def __init__(
        self, gate: Gate, known: KnownFiles, hz: int, *, real_body: bool, allow_joint_order: bool
    ) -> None:
        self.gate, self.known, self._hz = gate, known, hz
        self.runtime: str | None = None
        self._real_body, self.allow_joint_order = real_body, allow_joint_order
        self.networks: dict[str, Network] = {}
        self._sizes: dict[str, int] = {}
        self._ahead: dict[Path, Future[Verdict]] = {}

    def gate_ahead(self, plan: Plan) -> None:
        """Where no file is known, the child examines the first choices beside this process."""
        if self._ahead or self.known.files or not plan.policy.enabled:
            return
        worker = ThreadPoolExecutor(1, "gate-ahead")
        firsts = (choices[0] for choices in plan.choices.values())
        for path in dict.fromkeys(c.path for c in firsts if c.path and not c.fault):
            self._ahead[path] = worker.submit(self._examine, path, run=True)
        worker.shutdown(wait=False)

    def open_at_startup(self, plan: Plan) -> Validation[Network]:
        self.gate_ahead(plan)
        try:
            return validate_slots(plan, self._open)
        finally:
            release_memory()
            while self._ahead:
                self._ahead.popitem()[1].cancel()

    def validate(self, path: Path) -> Verdict:
        recalled = self._recall(path)
        return recalled[0] if recalled else self._examine(path, run=False)

    def open_file(self, path: Path, admit: Admit | None = None) -> Network:
        try:
            return self._open(path, admit)
        finally:
            release_memory()  # opening takes several times the model's size

    def within_budget(
        self, present: Iterable[Network], staying: Iterable[Network]
    ) -> Callable[[Path], Network]:
        """Opens the files of one change, which keeps only `staying` of the `present` networks."""
        budget, counted = self._budget(present), {network.digest for network in staying}

        def open_file(path: Path) -> Network:
            network = self.open_file(path, lambda each: self._require_room(each, counted, budget))
            counted.add(network.digest)
            return network

        return open_file

    def require_room(
        self, path: Path, present: Iterable[Network], staying: Iterable[Network]
    ) -> Verdict:
        """Validate the file, and see that it fits beside the networks that are `staying`."""
        digests = {network.digest for network in staying}
        self._require_room(verdict := self.validate(path), digests, self._budget(present))
        return verdict

    def _budget(self, present: Iterable[Network]) -> int:
        """A robot that started with more than the budget may still trade like for like."""
        return max(BUDGET, sum(self._sizes[network.digest] for network in present))

    def _require_room(self, verdict: Verdict, beside: Collection[str], limit: int) -> None:
        taken = sum(self._sizes[digest] for digest in beside)
        size = self._sizes.get(verdict.digest, verdict.memory_bytes)
        if verdict.digest not in beside and taken + size > limit:
            found = f"{size / MIB:.0f} MiB beside the {taken / MIB:.0f} MiB of the other policies"
            raise OverBudget(
                f"needs {found}, over the memory budget of {limit / MIB:.0f} MiB for all slots",
                expected=f"at most {limit / MIB:.0f} MiB of memory for all policies together",
                found=found,
                fix="use a smaller network, or first reset a slot that holds a large one",
                path=verdict.path,
            )

    def _examine(self, path: Path, *, run: bool) -> Verdict:
        self.runtime = self.gate.runtime()
        return self._fit_for_body(self.gate.validate(path, run=run))

    def _recall(self, path: Path) -> tuple[Verdict, Model] | None:
        if not (recalled := self.known.recall(path, "policy")):
            return None
        (model, file), runtime = recalled, self.known.runtime
        try:
            verdict = describe(model, checked_manifest(path), runtime, recurrent=file.recurrent)
        except Fault:
            return None  # the gate will say what is wrong
        self.runtime = runtime
        return self._fit_for_body(structs.replace(verdict, memory_bytes=file.memory_bytes)), model

    def _fit_for_body(self, verdict: Verdict) -> Verdict:
        if self._real_body:
            require_fit_for_bus(verdict, self.allow_joint_order)
        return verdict

    def _open(self, path: Path, admit: Admit | None = None) -> Network:
        """Unknown bytes are warmed up in the gate's child first, where an abort costs nothing."""

        def check(verdict: Verdict) -> None:
            if admit:
                admit(verdict)
            self._require_room(verdict, self.networks, CEILING)

        return self._open_known(path, check) or self._open_unknown(path, check)

    def _open_known(self, path: Path, admit: Admit) -> Network | None:
        if not (recalled := self._recall(path)):
            return None
        verdict, model = recalled
        admit(verdict)
        network = self.networks.get(verdict.digest) or self.known.open_known(
            verdict.digest, partial(warm_network, model, self._hz)
        )
        return self._hold(network, verdict) if network else None

    def _open_unknown(self, path: Path, admit: Admit) -> Network:
        ahead = self._ahead.pop(path, None)
        admit(verdict := ahead.result() if ahead else self._examine(path, run=True))
        network = self.networks.get(verdict.digest) or open_network(verdict, hz=self._hz)
        slow = any(each.code == SLOW for each in (*verdict.warnings, *network.warnings))
        if not (slow or verdict.late):
            digests = verdict.digest, verdict.main_digest
            file = KnownFile("policy", *digests, verdict.recurrent, verdict.memory_bytes)
            self.known.remember(file)
        return self._hold(network, verdict)

    def _hold(self, network: Network, verdict: Verdict) -> Network:
        self.networks[verdict.digest] = network
        self._sizes.setdefault(verdict.digest, verdict.memory_bytes)
        # Whether it is too slow was measured here, against this robot's own tick.
        of_file = [each for each in verdict.warnings if each.code != SLOW]
        network.warnings = (*of_file, *(each for each in network.warnings if each.code == SLOW))
        return network

    def keep_only(self, used: Iterable[Network]) -> None:
        """Holding the last reference here keeps a session's teardown off the tick."""
        held = len(self.networks)
        self.networks = {network.digest: network for network in used}
        self._sizes = {digest: self._sizes[digest] for digest in self.networks}
        if len(self.networks) < held:
            release_memory()


def networks_in(outcomes: Mapping[str, Outcome[Network]]) -> set[Network]:
    return {outcome.opened for outcome in outcomes.values() if outcome.opened}
