"""Will this config run? The one answer, for `check`, `doctor`, `bake`, updates and the agent.

The agent starts in the same steps: `require_stock_bus`, then `validate_slots` with files that
pass the gate and, on the bus, `require_fit_for_bus`.
"""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from duckboard.config.agent_env import AgentEnv, read_agent_env
from duckboard.config.layers import Config
from duckboard.errors import Fault, Notice
from duckboard.model.declarations import read_declared
from duckboard.model.errors import PolicyFault
from duckboard.model.file import read_model
from duckboard.paths import LIVE, Root
from duckboard.policy import versions
from duckboard.policy.verdict import Verdict
from duckboard.slots.plan import Plan
from duckboard.slots.validation import Validation, validate_slots


class UnfitForBody(PolicyFault):
    code = "policy.unfit_for_body"


class ConfigVerdict(Struct, frozen=True):
    config: Config
    slots: Validation[Verdict]
    """What loads on any body."""
    unfit: dict[str, Fault]
    """By role, the files that load and may not drive real servos."""
    on_bus: bool

    @property
    def loads(self) -> bool:
        return not (self.slots.broken or self.slots.errors or self.config.upper_fault)

    @property
    def bus_refusals(self) -> dict[str, Fault]:
        """What the agent refuses only because its body is the bus: the port, or a role's file."""
        fault = self.config.bus_fault if self.on_bus else None
        return {"bus": fault, **self.unfit} if fault else self.unfit

    @property
    def runs(self) -> bool:
        return self.loads and not self.bus_refusals

    @property
    def word(self) -> str:
        if not self.loads:
            return "unhealthy" if self.slots.broken else "degraded"
        return "refused" if self.bus_refusals else "healthy"

    @property
    def warnings(self) -> list[Notice]:
        warnings = [*self.config.warnings, *self.slots.plan.warnings]
        if not self.slots.plan.policy.enabled:
            text = "policy.enabled is false, so no file was opened and the robot will not walk"
            warnings.append(Notice("config.policies_disabled", text))
        for role, outcome in self.slots.outcomes.items():
            warnings += [Notice(each.code, f"{role}: {each}") for each in outcome.warnings]
        return warnings

    def to_json(self) -> dict[str, object]:
        fault, warnings = self.config.upper_fault, self.warnings
        return {
            "ok": self.runs,
            "verdict": self.word,
            "mode": self.slots.plan.policy.mode,
            "config_error": fault.to_json() if fault else None,
            "bus_refusals": [
                {"subject": subject, **refusal.to_json()}
                for subject, refusal in self.bus_refusals.items()
            ],
            "warnings": [each.text for each in warnings],
            "warning_codes": [each.code for each in warnings],
            "slots": [row.to_json() for row in self.slots.slot_rows()],
            "skills": [row.to_json() for row in self.slots.skill_rows()],
        }


def judge_config(
    config: Config,
    plan: Plan,
    examine: Callable[[Path], Verdict],
    root: Root = LIVE,
    env: AgentEnv | None = None,
) -> ConfigVerdict:
    """`examine` is the gate, or `examine_header` where no onnxruntime can run."""
    env = env or read_agent_env(root)
    slots = validate_slots(replace(plan, hz=config.settings.control.hz), examine, root=root)
    unfit: dict[str, Fault] = {}
    if env.on_bus and not slots.runtime_fault:
        for role, outcome in slots.outcomes.items():
            try:
                if outcome.opened:
                    require_fit_for_bus(outcome.opened, env.allow_joint_order)
            except UnfitForBody as fault:
                unfit[role] = fault
    return ConfigVerdict(config, slots, unfit, env.on_bus)


def require_fit_for_bus(verdict: Verdict, allow_joint_order: bool = False) -> None:
    if verdict.synthetic:
        raise UnfitForBody(
            "is a synthetic policy, which may not drive a real body",
            expected="a trained policy",
            found="random weights, made for the demo or a test",
            fix="load a trained policy, or use --body fake",
            path=verdict.path,
        )
    if verdict.joint_order_difference and not allow_joint_order:
        raise UnfitForBody(
            f"was trained with another joint order: {verdict.joint_order_difference}",
            expected="this robot's joint order",
            found=verdict.joint_order_difference,
            fix="export it in this robot's order; if only its metadata is wrong, start the "
            "agent with --allow-joint-order",
            path=verdict.path,
        )


def examine_header(path: Path, root: Root = LIVE) -> Verdict:
    """Without onnxruntime, the header still tells a model from a web page, and what it needs."""
    from duckboard.policy.synthetic import SYNTHETIC_KEY

    model = read_model(path, root)
    return Verdict(
        path,
        model.digest,
        recurrent=False,
        needs_runtime=versions.spell(
            versions.first_release_for(model.header) or versions.LAST_KNOWN
        ),
        declared=read_declared(model),
        synthetic=SYNTHETIC_KEY in model.header.metadata,
    )
