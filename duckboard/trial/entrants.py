"""From the files that a person names, and the robot's config, to what is tried."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from duckboard.bodies.twin.figures import Figures
from duckboard.config.settings import Settings
from duckboard.model.manifest import read_manifest
from duckboard.policy.gate import Gate, Verdict
from duckboard.slots.plan import plan_slots
from duckboard.slots.tuning import SlotTuning
from duckboard.slots.validation import Outcome, Validation, validate_slots
from duckboard.trial.lineup import Lineup, balancers_of


class Entrants:
    def __init__(
        self,
        gate: Gate,
        slot: str,
        settings: Settings,
        policy_dir: Path | None = None,
        robot_model: Path | None = None,
        figures: Figures | None = None,
    ) -> None:
        self._gate, self._slot, self._robot_model = gate, slot, robot_model
        self._settings, self._policy_dir, self._figures = settings, policy_dir, figures
        self._policy = replace(settings.policy, enabled=True)
        plan = plan_slots(self._policy, policy_dir)
        idle: dict[str, Outcome[Verdict]] = {
            role: Outcome(choices[0])
            for role, choices in plan.choices.items()
            if role not in balancers_of(slot)
        }
        # A laptop has none of the robot's files, and the trial then goes without.
        self.robot = validate_slots(plan, lambda path: gate.validate(path, run=True), idle)

    def lineup(self, path: Path, tunings: Mapping[str, SlotTuning]) -> Lineup:
        """`tunings` is by role. Raises a PolicyFault for a file that does not pass the gate."""
        verdict = self._gate.validate(path, run=True)
        policy = replace(self._policy, **{self._slot: str(path.absolute())})
        manifest = read_manifest(path.parent, only=path.name)
        if manifest and any(e.file == path.name and e.mode == "roller" for e in manifest.entries):
            policy = replace(policy, mode="roller")
        plan = replace(plan_slots(policy, self._policy_dir), hz=self._settings.control.hz)
        outcomes = {
            **self.robot.outcomes,
            self._slot: Outcome(plan.choices[self._slot][0], verdict),
        }
        slots = Validation(plan, outcomes)
        return Lineup.of(
            self._slot, slots, self._settings, tunings, self._robot_model, self._figures
        )
