from pathlib import Path

import click

from duckboard import paths
from duckboard.cli.options import PATH, Connect, json_option, robot_option, root_option
from duckboard.cli.output import echo, echo_json


@click.command()
@click.option("--note", metavar="TEXT", help='Add a dated line, such as "new feet".')
@click.option("--state-dir", type=PATH, help="Use the book in this folder, and ask no daemon.")
@root_option
@robot_option
@json_option
def command(
    note: str | None, state_dir: Path | None, root: paths.Root, connect: Connect, as_json: bool
) -> None:
    """Show the service record: hours, distance, falls, each servo's wear, and replacements.

    It asks the daemon, and opens the robot's file itself where none runs.
    """
    from duckboard.cli.service_record import from_daemon, from_file, render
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
