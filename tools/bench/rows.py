"""One line of the benchmark: the agent's samples, the floor's, and what must be reached."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    """The nth samples of `agent` and `floor` were taken side by side."""

    key: str
    title: str
    unit: str
    agent: Sequence[float]
    floor: Sequence[float] = ()
    usual: Sequence[float] = ()
    """The loop that most Python robot runtimes have."""
    times: float | None = None
    plus: float | None = None
    """The agent must stay within `times` x the floor + `plus`."""

    @property
    def ratios(self) -> list[float]:
        return [own / floor for own, floor in zip(self.agent, self.floor, strict=False) if floor]

    @property
    def reach(self) -> str:
        terms = [f"{self.times:g} x"] if self.times else []
        terms += [f"{self.plus:g} {self.unit}".strip()] if self.plus is not None else []
        return " + ".join(terms)

    @property
    def reached(self) -> bool | None:
        if not self.reach:
            return None
        floor = self.times * median(self.floor) if self.times else 0
        return median(self.agent) <= floor + (self.plus or 0)

    def to_json(self) -> dict[str, object]:
        return {**vars(self), "ratios": self.ratios, "reached": self.reached}


def table(rows: Sequence[Row]) -> list[str]:
    """As Markdown. Each cell has the median, then the lowest and the highest sample."""
    lines = ["| Row | Agent | Floor | Ratio | Usual loop | At most | Met |", "|---" * 7 + "|"]
    for row in rows:
        cells = (
            f"{row.title}, {row.unit}" if row.unit else row.title,
            *map(_spread, (row.agent, row.floor, row.ratios, row.usual)),
            row.reach,
            {True: "yes", False: "no", None: ""}[row.reached],
        )
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def _spread(samples: Sequence[float]) -> str:
    if not samples:
        return ""
    middle, low, high = map(_figure, (median(samples), min(samples), max(samples)))
    return middle if low == high else f"{middle} ({low} to {high})"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"
