import contextlib
import os
from pathlib import Path

import click
from click.core import ParameterSource

from duckboard import paths
from duckboard.cli.options import PATH, host_option, json_option, refuse_to_replace, socket_option
from duckboard.cli.output import echo, echo_json
from duckboard.files import write_atomically

_LOWEST_PRIORITY = 19


@click.command()
@click.argument("files", nargs=-1, type=PATH, metavar="[FILE]...")
@click.option("--out", type=PATH, metavar="FILE.json", help="Write the figures, for trial --robot.")
@click.option("--html", type=PATH, metavar="FILE", help="Write a page, with the duck played back.")
@click.option(
    "--policy",
    "policies",
    type=PATH,
    multiple=True,
    metavar="FILE.onnx",
    help="The policy that fell, if it is not found by itself. Repeat it for walk and stand.",
)
@socket_option
@host_option
@click.option(
    "--state-dir",
    type=PATH,
    default=paths.STATE_DIR,
    show_default=True,
    help="The agent's own folder, for when no agent runs.",
)
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    files: tuple[Path, ...],
    out: Path | None,
    html: Path | None,
    policies: tuple[Path, ...],
    socket_path: Path,
    host: str | None,
    state_dir: Path,
    as_json: bool,
) -> None:
    """Name the worn part, from half a minute of walking.

    Each FILE is a recording or a report. With none, it takes the robot's own last walk, and stores
    the result there. Nothing moves. Exits 1 on a finding.
    """
    if files and ctx.get_parameter_source("host") is ParameterSource.COMMANDLINE:
        raise click.UsageError("give files, or --host for the robot's own last walk, but not both")
    _check_outputs(out, html, [*files, *policies])
    if socket_path.exists() and (files or not host):
        _give_way()

    from duckboard.bodies.twin.figures_file import figures_file
    from duckboard.cli.fit.summary import echo_result
    from duckboard.cli.trial.scorecards import progress
    from duckboard.fit.api import fit_robot

    with progress() as show_progress:
        result = fit_robot(
            files,
            host=host,
            socket=socket_path,
            state_dir=state_dir,
            policies=policies,
            show_progress=show_progress,
        )
    ok = result.ok and not (out and result.figures is None)
    if as_json:
        echo_json(result.to_json() | {"ok": ok})
    else:
        echo_result(result)
    if out and result.figures is None:
        echo(f"error: {out} is not written, since no figure could be fitted", err=True)
    elif out:
        figures_file(out).write(result.figures)
        poor = "" if result.fit.conclusive else "; the fit is rough, so a trial on it says little"
        echo(f"wrote {out}{poor}", err=True)
    if html:
        from duckboard.fit.page import fit_page

        shown, blame = result.shown, result.fall.message if result.fall else None
        page = fit_page(Path(shown.name).name, shown.recording, result.fit, blame)
        write_atomically(html, page.encode(errors="replace"))
        echo(f"wrote {html}", err=True)
    ctx.exit(0 if ok else 1)


def _check_outputs(out: Path | None, html: Path | None, inputs: list[Path]) -> None:
    """Before the work, which takes a while."""
    if out:
        refuse_to_replace(out, ".json")
    if html:
        refuse_to_replace(html, ".html", ".htm", option="--html")
    taken = {os.path.realpath(each) for each in inputs}
    for option, path in ("--out", out), ("--html", html):
        if not path:
            continue
        if os.path.realpath(path) in taken:
            raise click.UsageError(f"{option} would overwrite {path}: give another name")
        if path.is_dir():
            raise click.UsageError(f"{path} is a folder: give {option} a file's name")
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise click.UsageError(f"{path.parent} is no folder that {option} can write to")
        taken.add(os.path.realpath(path))


def _give_way() -> None:
    """A daemon runs here. It comes first for the CPU, and this goes first if memory runs out."""
    with contextlib.suppress(OSError, AttributeError):
        os.nice(_LOWEST_PRIORITY)
        Path("/proc/self/oom_score_adj").write_text("1000")
