"""The commands that change what the slots run, and show what they ran."""

import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from duckboard.cli.options import PATH, Connect, json_option, robot_option
from duckboard.cli.output import echo, echo_folded, echo_json, echo_warning
from duckboard.cli.policy_options import (
    FiniteRange,
    allow_mismatch_option,
    open_source,
    sha256_option,
    tuning_options,
)
from duckboard.cli.views.robot import echo_swap, naming, progress_teller, spell_tuning
from duckboard.config.settings import SLOTS, is_off
from duckboard.model.provenance import Provenance
from duckboard.slots.tuning import SlotTuning
from duckboard.text import SHORT_DIGEST, short_store_paths

if TYPE_CHECKING:
    from duckboard.protocol.changes import HistoryEntry

_ROW = "  {:<10} {:<16} {:<12} {:<12} {:>8} {:>5}  {}"
_UNDER_ROW = " " * 13


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False))
@click.argument("path")
@tuning_options
@click.option("--no-trial", is_flag=True, help="Do not try it on the twin first.")
@allow_mismatch_option
@sha256_option
@click.option("--in-place", is_flag=True, help="Load the file where it is, without a copy.")
@click.option("--state-dir", type=PATH, help="Where the copy goes.  [default: the agent's own]")
@robot_option
@json_option
def load_command(
    slot: str,
    path: str,
    tuning: SlotTuning,
    no_trial: bool,
    allow_mismatch: bool,
    sha256: str | None,
    in_place: bool,
    state_dir: Path | None,
    connect: Connect,
    as_json: bool,
) -> None:
    """Run the policy at PATH in a slot, from now on.

    PATH is a file, a folder with one policy, a URL or a Hub name; `none` turns the slot off.
    The tuning belongs to this policy in this slot, and goes when it goes.
    """
    from duckboard.client.changes import ask_to_load, await_load, refuse_contradictions
    from duckboard.client.swaps import TIMEOUT_S
    from duckboard.client.upload import delivered
    from duckboard.model.sources import is_remote

    if is_off(path) and (tuning.given or sha256):
        raise click.UsageError("`none` turns the slot off, so it takes no tuning and no --sha256")
    if in_place and not is_off(path) and is_remote(path):
        raise click.UsageError("a download has to be copied to the robot: leave out --in-place")
    with contextlib.ExitStack() as held:
        robot = held.enter_context(connect(TIMEOUT_S))
        if is_off(path):
            wanted, answer = "none", ask_to_load(robot, slot, "none")
        else:
            policy = held.enter_context(open_source(path, sha256))
            if not allow_mismatch:
                refuse_contradictions(robot, slot, policy.path, tuning.action_scale)
            with delivered(robot, policy.path, state_dir, in_place=in_place) as there:
                wanted = str(there)
                answer = ask_to_load(
                    robot,
                    slot,
                    wanted,
                    policy.origin,
                    tuning,
                    trial=not no_trial,
                    allow_mismatch=allow_mismatch,
                )
            held.enter_context(naming(wanted, policy.origin))
        echo_swap(await_load(robot, slot, wanted, answer, progress_teller()), as_json)


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False), required=False)
@click.option("--no-trial", is_flag=True, help="Do not try the default on the twin first.")
@robot_option
@json_option
def reset_command(slot: str | None, no_trial: bool, connect: Connect, as_json: bool) -> None:
    """Put a slot back to its default policy; without one, all seven."""
    from duckboard.client.changes import ask_to_load, await_load
    from duckboard.client.swaps import TIMEOUT_S

    with connect(TIMEOUT_S) as robot:
        answer = ask_to_load(robot, slot, None, trial=not no_trial)
        echo_swap(await_load(robot, slot, None, answer, progress_teller()), as_json)


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False))
@robot_option
@json_option
def undo_command(slot: str, connect: Connect, as_json: bool) -> None:
    """Return a slot to the policy that it ran before, with that one's tuning."""
    from duckboard.client.changes import undo
    from duckboard.client.swaps import TIMEOUT_S

    with connect(TIMEOUT_S) as robot:
        echo_swap(undo(robot, slot, progress_teller()), as_json)


@click.command()
@robot_option
@json_option
def reload_command(connect: Connect, as_json: bool) -> None:
    """Read the config's [policy] and every policy's file again."""
    from duckboard.client.changes import reload
    from duckboard.client.swaps import TIMEOUT_S

    with connect(TIMEOUT_S) as robot:
        echo_swap(reload(robot, progress_teller()), as_json)


@click.command()
@click.argument("slot", type=click.Choice(SLOTS, case_sensitive=False), required=False)
@robot_option
@json_option
def history_command(slot: str | None, connect: Connect, as_json: bool) -> None:
    """List what each slot has run, the latest first."""
    from duckboard.client.changes import history

    with connect() as robot:
        answer, policies_on = history(robot), robot.policies().enabled is not False
    entries = [entry for entry in answer.history if slot in (None, entry.slot)]
    if as_json:
        rows = [entry.to_json() for entry in entries]
        echo_json({"ok": True, "history": rows, "warnings": list(answer.warnings)})
        return
    head = _ROW.format("state", "loaded", "digest", "trial", "driven", "falls", "from")
    echo(head if entries else f"{slot or 'this robot'} has run no policy yet")
    for name in dict.fromkeys(entry.slot for entry in entries):
        echo(name)
        for entry in entries:
            if entry.slot == name:
                row, details = entry_lines(entry, policies_on)
                echo(row)
                for detail in details:
                    echo_folded(_UNDER_ROW, detail)
    for warning in answer.warnings:
        echo_warning(warning)


def entry_lines(entry: "HistoryEntry", policies_on: bool = True) -> tuple[str, list[str]]:
    """An entry's row, and the details that go under it."""
    minutes, seconds = divmod(round(entry.driven_s), 60)
    loaded = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.loaded_at))
    # The socket's "running" means only that it is the slot's present entry.
    state = "off" if entry.state == "running" and not (entry.path and policies_on) else entry.state
    source = short_store_paths(entry.source or "none") + (" (default)" if entry.default else "")
    digest, driven = (entry.digest or "-")[:SHORT_DIGEST], f"{minutes}:{seconds:02}"
    details = (
        str(Provenance(entry.run, entry.checkpoint)),
        spell_tuning(entry.tuning),
        "on probation" if entry.probation else None,
        entry.trial_reason,
        entry.note,
    )
    row = _ROW.format(state, loaded, digest, entry.trial or "-", driven, entry.falls, source)
    return row, [short_store_paths(detail) for detail in details if detail]


@click.group()
def skill_command() -> None:
    """Add, remove and list the moves that `duckboard do` starts."""


@skill_command.command()
@click.argument("name")
@click.argument("source")
@click.option(
    "--duration",
    type=FiniteRange(0, 3600, min_open=True),
    metavar="S",
    help="How long it drives.  [default: its manifest's]",
)
@click.option(
    "--action-scale",
    type=FiniteRange(0, 10, min_open=True),
    metavar="N",
    help="Radians for an action of 1.  [default: its manifest's, else the config's]",
)
@click.option("--no-trial", is_flag=True, help="Do not try it on the twin first.")
@allow_mismatch_option
@sha256_option
@robot_option
@json_option
def add(
    name: str,
    source: str,
    duration: float | None,
    action_scale: float | None,
    no_trial: bool,
    allow_mismatch: bool,
    sha256: str | None,
    connect: Connect,
    as_json: bool,
) -> None:
    """Make the policy at SOURCE a skill. SOURCE is a file, a folder, a URL or a Hub name."""
    from duckboard.client.changes import follow, refuse_contradictions
    from duckboard.client.errors import UnknownMethod
    from duckboard.client.swaps import TIMEOUT_S
    from duckboard.client.upload import delivered
    from duckboard.protocol.changes import Ticket
    from duckboard.slots.plan import skill_role
    from duckboard.slots.skill_defaults import skill_fields

    ticket = None
    with open_source(source, sha256) as policy, connect(TIMEOUT_S) as robot:
        fields = skill_fields(name, policy.path, duration)
        fields["action_scale"] = action_scale or fields.get("action_scale")
        if not allow_mismatch:
            refuse_contradictions(robot, skill_role(name), policy.path, fields["action_scale"])
        with delivered(robot, policy.path) as there:
            terms = {
                "source": policy.origin,
                "trial": not no_trial,
                "allow_mismatch": allow_mismatch or None,
            }
            try:
                ticket = robot.call(Ticket, "duckboard.addSkill", path=there, **fields, **terms)
            except UnknownMethod:
                robot.ask("robot.setSkill", path=there, **fields)
        with naming(str(there), policy.origin):
            warnings = follow(robot, ticket, progress_teller()).warnings if ticket else ()
        skill = next((each for each in robot.skills().skills if each.name == name), None)
    if as_json:
        echo_json({"ok": True, "skill": skill and skill.to_json(), "warnings": list(warnings)})
        return
    for warning in warnings:
        echo_warning(warning)
    lasting = f", {skill.duration:g} s" if skill and skill.duration else ""
    echo(f"added {name}{lasting}; `duckboard do` starts it")


@skill_command.command()
@click.argument("name")
@robot_option
@json_option
def remove(name: str, connect: Connect, as_json: bool) -> None:
    """Remove a skill that was added. One that it replaced comes back."""
    from duckboard.client.swaps import TIMEOUT_S, await_swap

    with connect(TIMEOUT_S) as robot:
        await_swap(robot, (), None, robot.remove_skill(name))
        remains = name in robot.policies().skills
    if as_json:
        echo_json({"ok": True, "name": name, "default_is_back": remains})
    else:
        back = "; the policy set has one of that name, which is back" if remains else ""
        echo(f"removed {name}{back}")


@skill_command.command("list")
@robot_option
@json_option
def list_skills(connect: Connect, as_json: bool) -> None:
    """List the skills, and any that did not load."""
    with connect() as robot:
        answer, status = robot.skills(), robot.status()
    errors = {each.name: each.error for each in status.skills if each.error} if status else {}
    if as_json:
        echo_json({"ok": True, **answer.to_json(), "errors": errors})
        return
    for skill in answer.skills:
        notes = ["added"] if skill.overridden else []
        if skill.chain:
            notes.append("chains")
        if any(skill.command):
            notes.append(f"command {list(skill.command)}")
        if skill.action_scale is not None:
            notes.append(f"action scale {skill.action_scale}")
        if skill.entry_pose:
            notes.append(f"starts {skill.entry_pose}")
        detail = f"  ({', '.join(notes)})" if notes else ""
        file = short_store_paths(skill.path)
        echo(f"{skill.name:<14} {skill.duration or 0:>5g} s  {file}{detail}")
    for name in answer.built_in:
        echo(f"{name:<14} built in")
    for name, error in errors.items():
        echo_folded(f"{name:<14} error: ", short_store_paths(error))
