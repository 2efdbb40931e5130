import contextlib
from pathlib import Path

import click

from duckboard.cli.options import PATH, Connect, json_option, robot_option
from duckboard.cli.sources import open_source, sha256_option
from duckboard.cli.tuning import allow_mismatch_option, tuning_options
from duckboard.config.settings import SLOTS, is_off
from duckboard.slots.tuning import SlotTuning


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
def command(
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
    from duckboard.cli.swaps import echo_swap, naming, progress_teller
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
