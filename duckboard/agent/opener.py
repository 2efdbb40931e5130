"""Opens networks for this body: through the gate first, and one copy for each digest."""

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from duckboard.model.errors import PolicyFault
from duckboard.policy.gate import Gate, Verdict
from duckboard.policy.network import Network, open_network
from duckboard.policy.runtime import release_memory


class UnfitForBody(PolicyFault):
    code = "policy.unfit_for_body"


class Opener:
    def __init__(self, gate: Gate, *, real_body: bool, allow_joint_order: bool) -> None:
        self._gate = gate
        self.runtime: str | None = None
        self._real_body, self._allow_joint_order = real_body, allow_joint_order
        self.networks: dict[str, Network] = {}
        self._ahead: dict[Path, Future[Verdict]] = {}

    @contextlib.contextmanager
    def gating_ahead(self, paths: Iterable[Path]) -> Iterator[None]:
        """Let the gate's child examine the next file while this process opens the last."""
        worker = ThreadPoolExecutor(1, "gate-ahead")
        for path in dict.fromkeys(paths):
            self._ahead[path] = worker.submit(self.validate, path, run=True)
        try:
            yield
        finally:
            self._ahead.clear()
            worker.shutdown(wait=False, cancel_futures=True)

    def validate(self, path: Path, *, run: bool = False) -> Verdict:
        self.runtime = self._gate.runtime()
        verdict = self._gate.validate(path, run=run)
        if self._real_body and verdict.synthetic:
            raise UnfitForBody(
                "is a synthetic policy, which may not drive a real body",
                expected="a trained policy",
                found="random weights, made for the demo or a test",
                fix="load a trained policy, or use --body fake",
                path=path,
            )
        if self._real_body and verdict.joint_order_difference and not self._allow_joint_order:
            raise UnfitForBody(
                f"was trained with another joint order: {verdict.joint_order_difference}",
                expected="this robot's joint order",
                found=verdict.joint_order_difference,
                fix="export it in this robot's order; if only its metadata is wrong, start the "
                "agent with --allow-joint-order",
                path=path,
            )
        return verdict

    def open(self, path: Path) -> Network:
        """The warm-up runs in the gate's child first, so a file that aborts there costs nothing."""
        ahead = self._ahead.pop(path, None)
        verdict = ahead.result() if ahead else self.validate(path, run=True)
        if verdict.digest not in self.networks:
            self.networks[verdict.digest] = open_network(verdict)
        network = self.networks[verdict.digest]
        network.warnings = verdict.warnings or network.warnings
        return network

    def keep_only(self, used: Iterable[Network]) -> None:
        """Holding the last reference here keeps a session's teardown off the tick."""
        held = len(self.networks)
        self.networks = {network.digest: network for network in used}
        if len(self.networks) < held:
            release_memory()
