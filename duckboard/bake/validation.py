"""The card's own startup validation, run beforehand by the bundle under QEMU."""

import contextlib
import json
import subprocess
from functools import partial

from duckboard import paths
from duckboard.bake.errors import WouldNotWalk
from duckboard.bake.stage import Stage
from duckboard.config.layers import Config
from duckboard.errors import InstallationFault
from duckboard.model.errors import PolicyFault
from duckboard.model.file import Model, read_model
from duckboard.model.manifest import read_manifest
from duckboard.protocol.jsonrpc import Json
from duckboard.release.slots import slot_errors
from duckboard.slots.plan import plan_slots
from duckboard.slots.verdict import examine_header, judge_config

_TIMEOUT_S = 120  # for each file, on an emulator that may share a busy machine


def validate(stage: Stage, duckboard: list[str], config: Config) -> Json:
    """`duckboard` runs the bundle's own. Returns `check`'s report, in which every slot is good."""
    models = _fetch_models(stage, config)
    report = _check(stage, duckboard)
    # What only the bus refuses is judged next, with the card's own agent.env.
    if not report["ok"] and report["verdict"] != "refused":
        raise _refusal(slot_errors(report))
    require_fit_for_body(config, stage.root)
    loaded = {each["digest"] for each in (*report["slots"], *report["skills"])}
    # As on a robot, a set is installed only if all of it is good, used by a slot or not.
    ours = sorted(stage.root.locate(paths.CURRENT_POLICY_SET).glob("*.[oO][nN][nN][xX]"))
    unused = {str(paths.CURRENT_POLICY_SET / file.name) for file in ours}
    unused -= {str(model.path) for model in models if model.digest in loaded}
    if unused:
        files = _check(stage, duckboard, *sorted(unused))["files"]
        if errors := [f"{f['path']}: {f['error']['message']}" for f in files if not f["ok"]]:
            raise _refusal(errors)
    return report


def require_fit_for_body(config: Config, root: paths.Root) -> None:
    """`check` exits 0 for a policy that loads and may not drive real servos."""
    plan = plan_slots(config.settings.policy, None, root)
    for fault in judge_config(
        config, plan, partial(examine_header, root=root), root
    ).unfit.values():
        raise WouldNotWalk(
            f"may never drive real servos: it {fault.message}",
            expected=fault.expected,
            found=fault.found,
            fix=fault.fix,
            path=fault.path,
        )


def _fetch_models(stage: Stage, config: Config) -> list[Model]:
    """Reading through the stage's root copies from the card every file that `check` will open."""
    plan = plan_slots(config.settings.policy, None, stage.root)
    models = []
    for path in {choice.path for choices in plan.choices.values() for choice in choices}:
        if path:
            with contextlib.suppress(PolicyFault):  # `check` names it, if it matters
                read_manifest(path.parent, stage.root)
            with contextlib.suppress(PolicyFault):
                models.append(read_model(path, stage.root))
    return models


def _check(stage: Stage, duckboard: list[str], *files: str) -> Json:
    options = ("--run", "--json", "--timeout", str(_TIMEOUT_S), "--root", str(stage.folder))
    done = subprocess.run(
        [*duckboard, "check", *options, *files],
        input="",
        capture_output=True,
        text=True,
        errors="replace",
    )
    said = done.stderr.strip().rpartition("\n")[2]
    with contextlib.suppress(ValueError):
        report: Json = json.loads(done.stdout)
        if "error" not in report:
            return report
        said = report["error"]["message"]
    raise InstallationFault(
        f"the bundle's own `check` ended with status {done.returncode}: {said}",
        expected="a verdict on the policies",
        found=said,
        fix="download the bundle again; if it fails again, install a newer qemu-aarch64",
    )


def _refusal(errors: list[str]) -> WouldNotWalk:
    found = "; ".join(errors)
    return WouldNotWalk(
        f"the card would not walk: {found}",
        expected="that every slot loads, by the paths that it will have on the card",
        found=found,
        fix='give good files with --policies; in --config, name them or set a slot to "none"',
    )
