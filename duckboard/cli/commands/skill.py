import click

from duckboard.cli.options import Connect, json_option, robot_option
from duckboard.cli.output import echo, echo_json
from duckboard.cli.sources import open_source, sha256_option
from duckboard.cli.tuning import FiniteRange, allow_mismatch_option


@click.group()
def command() -> None:
    """Add, remove and list the moves that `duckboard do` starts."""


@command.command()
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
    from duckboard.cli.swaps import naming, progress_teller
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
        echo(f"warning: {warning}")
    lasting = f", {skill.duration:g} s" if skill and skill.duration else ""
    echo(f"added {name}{lasting}; `duckboard do` starts it")


@command.command()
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


@command.command("list")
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
        echo(f"{skill.name:<14} {skill.duration or 0:>5g} s  {skill.path}{detail}")
    for name in answer.built_in:
        echo(f"{name:<14} built in")
    for name, error in errors.items():
        echo(f"{name:<14} error: {error}")
