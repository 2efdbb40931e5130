from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from duckboard.cli.options import PATH, config_option, json_option, policy_dir_option, root_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.slots import check_slots
from duckboard.cli.verdicts import echo_refusal, echo_verdict, outcome_json
from duckboard.model.errors import PolicyFault
from duckboard.paths import Root
from duckboard.policy.verdict import Verdict

if TYPE_CHECKING:
    from duckboard.policy.gate import Gate


def _version(_ctx: click.Context, _parameter: click.Parameter, version: str | None) -> str | None:
    from duckboard.policy.versions import parse_release

    if version is not None and parse_release(version) is None:
        raise click.BadParameter(f"expected a version such as 1.28 or 1.23.2, found {version!r}")
    return version and version.strip().lstrip("vV")


@click.command()
@click.argument("paths", nargs=-1, type=PATH, metavar="[PATH]...")
@click.option("--run", is_flag=True, help="Also run each model: finite outputs, and its speed.")
@click.option(
    "--runtime",
    "judge_for",
    metavar="VERSION",
    callback=_version,
    help="Judge for this onnxruntime version, such as the robot's.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 3600),
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="Refuse a file that hangs onnxruntime within this time.",
)
@config_option
@policy_dir_option
@root_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    paths: tuple[Path, ...],
    run: bool,
    judge_for: str | None,
    timeout: int,
    config_file: Path | None,
    policy_dir: Path | None,
    root: Root,
    as_json: bool,
) -> None:
    """Say whether policies will load, and why not.

    Each PATH is a model, or a folder with a manifest.json. With no PATH, check every slot of the
    robot's config, as the agent does when it starts.
    """
    from duckboard.policy.gate import Gate

    if paths and (config_file or policy_dir):
        raise click.UsageError("--config and --policy-dir check the slots: give them no PATH")
    with Gate(timeout, judge_for=judge_for) as gate:
        if paths:
            ctx.exit(_check_files(gate, paths, root, run, as_json))
        ctx.exit(check_slots(gate, config_file, policy_dir, root, run, as_json))


def _check_files(gate: "Gate", paths: Sequence[Path], root: Root, run: bool, as_json: bool) -> int:
    runtime = gate.runtime()
    files = []
    for path, outcome in _outcomes(gate, paths, root, run):
        files.append(outcome_json(path, outcome))
        if as_json:
            continue
        if isinstance(outcome, Verdict):
            echo_verdict(outcome)
        else:
            echo_refusal(path, outcome)
    passed = sum(bool(file["ok"]) for file in files)
    ok = passed == len(files)
    if as_json:
        echo_json({"ok": ok, "runtime": runtime, "judged_for": gate.judge_for, "files": files})
    else:
        judged = f", judged for {gate.judge_for}" if gate.judge_for else ""
        depth = "warm-up included" if run else "nothing was run; --run does that"
        echo(f"{passed} of {len(files)} passed with onnxruntime {runtime}{judged} ({depth})")
    return 0 if ok else 1


def _outcomes(
    gate: "Gate", paths: Sequence[Path], root: Root, run: bool
) -> Iterator[tuple[Path, Verdict | PolicyFault]]:
    from duckboard.model.folders import policy_files

    for path in paths:
        try:
            files = policy_files(path, root)
        except PolicyFault as fault:
            yield path, fault
            continue
        for file in files:
            try:
                yield file, gate.validate(file, run=run, root=root)
            except PolicyFault as fault:
                yield file, fault
