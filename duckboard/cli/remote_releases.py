"""`release` and `service` with --host."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from duckboard.cli import asking, remote
from duckboard.cli.output import echo_json
from duckboard.client.shell import Shell
from duckboard.files import MIB
from duckboard.release import calibration_copy, sending
from duckboard.release.contents import Contents, Kind
from duckboard.release.signature import read_signature
from duckboard.release.sitting import require_consent_to_topple

_GOES_ON = "the robot carries on by itself: see `duckboard release list --host {}`"
_TAKE_OVER = ["service", "take-over"]
_RESTARTS = (
    _TAKE_OVER,
    ["release", "rollback"],
    ["service", "hand-back"],
    ["service", "uninstall"],
)


def run(host: str, *, yes: bool = False, as_root: bool = True) -> int:
    """The current command, as it was given. Returns its exit code."""
    name, params = remote.command_name(), click.get_current_context().params
    with remote.login(host, as_root=as_root) as shell:
        if name in _RESTARTS and not params.get("policies"):
            yes = _ask_for_an_old_release(shell, sending.current_release(shell), yes)
        words = [sending.COMMAND, *name, *remote.given_words(without=["yes"])]
        return remote.run_there(shell, words, yes=yes, after_a_cut=_GOES_ON.format(host)).status


def install(host: str, archive: Path, trust: Sequence[Path], yes: bool, as_json: bool) -> int:
    read_signature(archive)  # before anyone types a password
    with remote.login(host, installed=False) as shell:
        before = sending.current_release(shell)
        sent = sending.send(shell, archive, trust, remote.progress, _meter())
        if sent.first or sent.contents == before:
            _offer_calibration(shell, yes)
        elif sent.contents.kind is Kind.RELEASE:
            yes = _ask_for_an_old_release(shell, before, yes)
        words = [*sent.words, *remote.given_words(without=["archive", "trust", "yes"])]
        rewritten = sent.first and as_json
        done = remote.run_there(
            shell, words, yes=yes, after_a_cut=_GOES_ON.format(host), show=not rewritten
        )
        if rewritten and done.status:
            click.echo(done.out, nl=False)
        elif rewritten:
            listed = json.loads(shell.must(sending.COMMAND, "release", "list", "--json"))
            outcome = {"kind": Kind.RELEASE, "version": sent.contents.version, "changed": True}
            in_use = {kind.value: listed[kind] for kind in Kind}
            echo_json({"ok": True, "outcome": "installed", **outcome, **in_use})
        return done.status


def _ask_for_an_old_release(shell: Shell, release: Contents | None, yes: bool) -> bool:
    """Returns whether the robot now has the person's consent."""
    socket = [word for word in remote.given_words() if word.startswith("--socket=")]
    taking_over = remote.command_name() == _TAKE_OVER
    if yes or not sending.would_topple_unasked(shell, release, socket, taking_over=taking_over):
        return yes
    require_consent_to_topple(
        lambda question: asking.consent(yes)(f"{shell.host}: {question}"),
        "it shows no policy for that",
    )
    return True


def _offer_calibration(shell: Shell, yes: bool) -> None:
    if not (lost := calibration_copy.lost_calibration(shell, sending.STATE_DIR)):
        return
    copy, calibration = lost
    offer = f"this robot has no calibration, and {copy} has its last, of {calibration.measured_at}"
    remote.progress(offer)
    if asking.consent(yes)("Put it back? Say no if a servo or a horn was changed since."):
        calibration_copy.restore(shell, copy, sending.STATE_DIR)
        remote.progress("the calibration is back, and the agent's next start applies it")
    else:
        remote.progress("it was not put back; for that, run this again with --yes")


def _meter() -> Callable[[int, int], None]:
    """A terminal's line is redrawn at each per cent, and a log gets one line a quarter."""
    live, last = sys.stderr.isatty(), -1

    def show(sent: int, size: int) -> None:
        nonlocal last
        if (step := sent * (100 if live else 4) // size) > last:
            last = step
            line = f"... sending {size / MIB:.1f} MiB: {100 * sent // size}%"
            click.echo(f"\r{line}" if live else line, nl=sent == size or not live, err=True)

    return show
