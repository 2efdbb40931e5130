import shutil
from pathlib import Path

import click

from duckboard.cli.options import (
    PATH,
    config_option,
    host_option,
    json_option,
    optional_socket_option,
    policy_dir_option,
    root_option,
)
from duckboard.cli.output import echo, echo_json
from duckboard.paths import SOCKET, Root


@click.command()
@root_option
@optional_socket_option
@host_option
@config_option
@policy_dir_option
@click.option("--state-dir", type=PATH, help="Where recordings and loaded policies are kept.")
@click.option("--bus", is_flag=True, help="Ask each servo itself. Stop the daemon first.")
@click.option(
    "--strict",
    is_flag=True,
    help="Pass or fail: warnings fail too, and the upright robot must read gravity as down.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 3600),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Give up on a check that hangs.",
)
@click.option("--verbose", "-v", is_flag=True, help="List each config key, slot and servo.")
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    root: Root,
    socket_path: Path | None,
    host: str | None,
    config_file: Path | None,
    policy_dir: Path | None,
    state_dir: Path | None,
    bus: bool,
    strict: bool,
    timeout: int,
    verbose: bool,
    as_json: bool,
) -> None:
    """Say whether the robot will walk, and if not, why and what to do. It moves nothing.

    It works beside duckboard's agent, whose own config and folders it then examines, beside
    robotd, with no daemon, and on a card.
    """
    if host and not root.folder:
        from duckboard.client.fetch import run_duckboard

        places = {"config": config_file, "policy-dir": policy_dir, "state-dir": state_dir}
        flags = {"bus": bus, "strict": strict, "verbose": verbose, "json": as_json}
        words = [f"--{name}={value}" for name, value in places.items() if value]
        words += [f"--{name}" for name, given in flags.items() if given]
        done = run_duckboard(
            host, socket_path or SOCKET, ["doctor", f"--timeout={timeout}", *words]
        )
        for said, err in (done.stdout, False), (done.stderr, True):
            for line in said.decode(errors="replace").splitlines():
                echo(line, err=err)
        ctx.exit(done.returncode)

    from duckboard.doctor.damage import surviving_damage

    with surviving_damage(*(["numpy"] if bus else [])):
        from duckboard.cli.diagnosis import render
        from duckboard.doctor.doctor import DoctorOptions, examine

    if bus and root.folder:
        raise click.UsageError("--bus asks this machine's servos: give it no --root")
    request = DoctorOptions(root, socket_path, config_file, policy_dir, state_dir, bus, strict)
    diagnosis = examine(request, timeout)
    if as_json:
        echo_json(diagnosis.to_json())
    else:
        for line in render(diagnosis, max(shutil.get_terminal_size().columns, 40), verbose):
            echo(line)
    ctx.exit(diagnosis.exit_code)
