"""`monitor`'s screen, for 80 by 24 or a phone. Every cell is Text, which has no markup."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from duckboard.client.snapshot import Snapshot
from duckboard.doctor.monitor import (
    currents_ma,
    figure,
    joints,
    readings,
    remarks,
    slot_file,
    troubled_joints,
)
from duckboard.errors import Fault
from duckboard.protocol.state import State
from duckboard.text import printable

_WIDE = 80
_COLUMNS = {"is": 6, "target": 6, "error": 6, "mA": 4, "C": 3}
_JOINTS_WIDTH = 47  # the width of the joints' table with all of those
_VERDICT_CHARS = 150  # two lines


def screen(
    glance: Snapshot | Fault, width: int = _WIDE, recent: Sequence[State] = ()
) -> RenderableType:
    """Under 80 columns, the parts stand below one another."""
    if isinstance(glance, Fault):
        return Group(Text(printable(glance), "bold red"), _cell("trying again; Ctrl-C ends", "dim"))
    health, hello = glance.health, glance.hello
    colour = "green" if health.healthy else "yellow" if health.degraded else "red"
    headline = Text(printable(health.summary)[:_VERDICT_CHARS], f"bold {colour}", overflow="fold")
    wide = width >= _WIDE
    figures = _table(*(Column(width=n) for n in ((7, 34, 7, 26) if wide else (7, width - 9))))
    cells = [
        cell
        for name, reading in readings(glance).items()
        for cell in (_cell(name, "dim"), _cell(reading))
    ]
    across = len(figures.columns)
    for start in range(0, len(cells), across):
        figures.add_row(*cells[start : start + across])
    parts = _joints(glance, recent, width), _slots(glance)
    sides = _table(Column(width=_JOINTS_WIDTH), Column(width=31))
    sides.add_row(*parts)
    daemon = f"{hello.daemon} {hello.daemon_version}"
    footer = _cell(f"{daemon}, {glance.policies.mode} mode; Ctrl-C ends", "dim")
    said = printable("; ".join(remarks(glance)))
    remark = _cell(said, "yellow") if wide else Text(said, "yellow")
    return Group(headline, figures, remark, *([sides] if wide else parts), footer)


def _joints(glance: Snapshot, recent: Sequence[State], width: int) -> Table:
    """A phone has no room for the target, which follows from the angle and the error."""
    shown = [name for name in _COLUMNS if name != "target" or width >= _JOINTS_WIDTH]
    numbers = (Column(justify="right", width=_COLUMNS[name]) for name in shown)
    table = _table(Column(width=15), *numbers, Column(width=1))
    troubled, currents = troubled_joints(glance, recent), currents_ma(recent or [glance.state])
    table.add_row(*(_cell(word, "bold") for word in ("joint, rad", *shown)))
    for joint, temp_c in zip(joints(glance.state), glance.health.temps_c, strict=False):
        cells = {
            "is": figure(joint.position, "+.3f"),
            "target": figure(joint.target, "+.3f"),
            "error": figure(joint.error, "+.3f"),
            "mA": figure(currents.get(joint.name), ".0f"),
            "C": figure(temp_c, ".0f"),
        }
        mark, style = ("!", "red") if joint.name in troubled else ("", "")
        texts = (joint.name, *(cells[name] for name in shown), mark)
        table.add_row(*(_cell(text, style) for text in texts))
    return table


def _slots(glance: Snapshot) -> Group:
    lines = [_cell("slot (* is an override)", "bold")]
    for slot in glance.policies.slots:
        name = f"{slot.slot}*" if slot.overridden else slot.slot
        lines.append(_cell(f"{name:<12} {slot_file(slot).removesuffix('.onnx')}"))
        if slot.error:
            # An error begins with a path, which would fill the line.
            reason = slot.error.split(": ", 1)[-1]
            lines.append(_cell(f" error: {reason}", "red"))
    return Group(*lines)


def _table(*columns: Column) -> Table:
    return Table.grid(*columns, padding=(0, 1, 0, 0))


def _cell(text: str, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="crop")
