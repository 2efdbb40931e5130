"""The commands that examine a robot and its board."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from duckboard import paths
from duckboard.cli.options import (
    PATH,
    Connect,
    config_option,
    host_option,
    json_option,
    optional_socket_option,
    policy_dir_option,
    refuse_to_replace,
    robot_option,
    root_option,
    socket_option,
)
from duckboard.cli.output import JSON_VERSION, echo, echo_json
from duckboard.errors import Fault
from duckboard.files import write_atomically
from duckboard.paths import SOCKET, Root

_PERCENTILES = f"{'p50':>9}{'p95':>9}{'p99':>9}{'max':>9}"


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
def doctor_command(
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
        from duckboard.cli.views.diagnosis import render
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


@click.command()
@click.option(
    "--out",
    type=click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path),
    required=True,
    help="The .tar.gz to write, or - for standard output.",
)
@root_option
@optional_socket_option
@host_option
@config_option
@policy_dir_option
@click.option("--state-dir", type=PATH, help="Where the recordings are kept.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 3600),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Give up on a check, or a journal, that hangs.",
)
@json_option
def report_command(
    out: Path,
    root: Root,
    socket_path: Path | None,
    host: str | None,
    config_file: Path | None,
    policy_dir: Path | None,
    state_dir: Path | None,
    timeout: int,
    as_json: bool,
) -> None:
    """Pack doctor's findings, configs, logs, recordings and a page of plots. It moves nothing.

    Of the configs it takes only the values of the robot's own keys, and it redacts the logs. It
    exits 0 once the archive is written, whatever the findings are.
    """
    from duckboard.doctor.damage import DamagedRelease, surviving_damage
    from duckboard.doctor.report.packing import Report, bare_report

    piped = out == Path("-")
    if piped and (as_json or sys.stdout.isatty()):
        raise click.UsageError("--out - needs standard output redirected, and no --json")
    if not piped and out.exists() and not out.is_file():
        raise click.UsageError("--out is a device or a pipe: give a file, or -")
    if not piped:
        refuse_to_replace(out, ".tar.gz", ".tgz")
    if host and not root.folder:
        from duckboard.client.fetch import fetch_report

        places = {"config": config_file, "policy-dir": policy_dir, "state-dir": state_dir}
        words = [f"--{name}={value}" for name, value in places.items() if value]
        told, content = fetch_report(host, socket_path or SOCKET, [*words, f"--timeout={timeout}"])
        report = Report(
            content=content, **{key: told[key] for key in ("verdict", "files", "left_out")}
        )
    else:
        try:
            with surviving_damage("numpy", "markupsafe._speedups"):
                from duckboard.doctor.doctor import DoctorOptions, examine
                from duckboard.doctor.report.archive import make_report
                from duckboard.doctor.report.sources import gather

                options = DoctorOptions(root, socket_path, config_file, policy_dir, state_dir)
                sources = gather(examine(options, timeout).to_json(), root, timeout)
                report = make_report(sources, JSON_VERSION)
        except DamagedRelease as damage:
            report = bare_report(damage, JSON_VERSION)
    if piped:
        click.echo(report.content, nl=False)
    else:
        _write(out, report.content)
    if as_json:
        summary = {"verdict": report.verdict, "files": report.files, "left_out": report.left_out}
        echo_json({"ok": True, "path": out, **summary})
        return
    echo(report.verdict, err=piped)
    for line in report.left_out:
        echo(f"left out: {line}", err=piped)
    size = f"{len(report.files)} files, {len(report.content) / 1000:,.0f} kB"
    echo(f"wrote {out} ({size}); open report.html in it", err=piped)


def _write(out: Path, content: bytes) -> None:
    try:
        write_atomically(out, content)
    except OSError as error:
        raise Fault(
            f"cannot be written: {error.strerror}",
            expected="a writable folder with room",
            found=str(error.strerror),
            fix="give another --out, or run it from your own machine with --host",
            path=out,
        ) from None


@click.command()
@click.option("--note", metavar="TEXT", help='Add a dated line, such as "new feet".')
@click.option("--state-dir", type=PATH, help="Use the book in this folder, and ask no daemon.")
@root_option
@robot_option
@json_option
def vetbook_command(
    note: str | None, state_dir: Path | None, root: paths.Root, connect: Connect, as_json: bool
) -> None:
    """Show the service record: hours, distance, falls, each servo's wear, and replacements.

    It asks the daemon, and opens the robot's file itself where none runs.
    """
    from duckboard.cli.views.service_record import from_daemon, from_file, render
    from duckboard.client.errors import DaemonUnreachable
    from duckboard.client.motion import ask_if_safe
    from duckboard.recording.vetbook import book_path, checked_note

    text = None if note is None else checked_note(note)
    path = root.locate(book_path(state_dir or paths.STATE_DIR))
    given = click.get_current_context().params
    is_this_robot = not given["host"] and given["socket_path"] == paths.SOCKET
    if state_dir or root.folder:
        book = from_file(path, text)
    else:
        try:
            book = from_daemon(connect, text)
        except DaemonUnreachable:
            # robotd would write its own copy over the note.
            if not is_this_robot or ask_if_safe(paths.SOCKET) is not None:
                raise
            book = from_file(path, text)
    if as_json:
        echo_json({"ok": True, "vetbook": book.to_json()})
        return
    for line in render(book):
        echo(line)


@click.command()
@click.option("--compare", is_flag=True, help="Also time 2 and 4 threads, and the other levels.")
@click.option("--slot", help="Time this slot alone.")
@click.option(
    "--steps",
    type=click.IntRange(2, 30_000),
    default=200,
    show_default=True,
    help="For each network and setting, one a period.",
)
@socket_option
@config_option
@policy_dir_option
@json_option
@click.pass_context
def bench_command(ctx: click.Context, /, as_json: bool, **options: Any) -> None:
    """Measure how much of the tick is left on this board. Refused while the robot moves.

    It times the policies that the daemon runs; with no daemon, or with --config or --policy-dir,
    those that an agent would start with.
    """
    from duckboard.policy.gate import Gate
    from duckboard.replay.bench_run import BenchOptions, run_bench

    with Gate() as gate:
        result = run_bench(
            BenchOptions(**options), gate, lambda step: echo(f"... {step}", err=True)
        )
    if as_json:
        echo_json(result)
    else:
        _echo_result(result)
    ctx.exit(0 if result["ok"] else 1)


def _echo_result(result: Mapping[str, Any]) -> None:
    budget = result["budget"]
    echo(
        f"{result['verdict']}: {budget['left_ms']:.1f} of {budget['period_ms']:.3g} ms are left, "
        f"after {budget['step_ms']:.2f} for the slowest step, {budget['jitter_ms']:.2f} of jitter"
    )
    echo(f"(each its p99), and {budget['bus_ms']:g} set aside for the bus, which is not measured")
    heat = f", {result['cpu_temp_c']:.0f} C" if result["cpu_temp_c"] is not None else ""
    if (result["cpu_throttle"] or {}).get("level"):
        heat += ", throttled"
    echo(f"{result['machine']}, {result['cores']} cores{heat}, onnxruntime {result['runtime']}")
    echo()
    echo(f"{'a step, ms':<22}{_PERCENTILES}  of {result['steps']} at {result['hz']:g} Hz")
    for slot in result["slots"]:
        echo(f"{_row(slot['slot'], slot['latency_ms'])}  {Path(slot['path']).name}")
    echo("jitter, ms")
    if loop := result["jitter_ms"]["daemon"]:
        echo(_row("the daemon's loop", loop))
    echo(f"{_row('waking up here', result['jitter_ms']['bench'])}  at normal priority")
    if result["compare"]:
        _echo_comparison(result["compare"])
    for slot, error in result["errors"].items():
        echo(f"error: {slot} was not timed: {error['path']}: {error['message']}")
    if result["verdict"] != "ok":
        # A network that is slow is slow at every step. A long tail is another program's doing.
        usual_ms = max(slot["latency_ms"]["p50"] for slot in result["slots"])
        if 2 * usual_ms > budget["step_ms"] + budget["jitter_ms"]:
            echo("fix: use a smaller network, or cool a throttled board")
        else:
            echo("fix: the usual step is fast, so see what else uses the CPU: duckboard doctor")


def _echo_comparison(comparison: Mapping[str, Any]) -> None:
    echo()
    echo(f"{comparison['slot'] + ', ms':<22}{_PERCENTILES}{'CPU':>7}{'differs':>8}")
    for row in comparison["settings"]:
        name = f"{row['threads']} thread{'s' if row['threads'] > 1 else ''}, {row['level']}"
        note = "".join(f" {trait}" for trait in ("pinned", "faster") if row[trait])
        extras = f" {row['cpu_ms']:6.2f} {row['max_action_difference']:7.1g}"
        echo(_row(name, row["latency_ms"]) + extras + note)
    if comparison["confirmed"]:
        echo("the pinned settings are confirmed: no other is clearly faster here")
    else:
        echo("the pinned settings are refuted: another is clearly faster here; weigh its CPU")


def _row(name: str, figures: Mapping[str, float]) -> str:
    return f"  {name:<20}" + "".join(f" {value:8.3f}" for value in figures.values())
