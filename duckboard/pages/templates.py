"""Fills the templates in this folder. Whatever is not `Markup` goes in as text."""

from importlib import resources

import jinja2

from duckboard.text import printable


def render(name: str, **values: object) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, finalize=_as_text)
    template = resources.files(__package__).joinpath(name).read_text("utf-8")
    return environment.from_string(template).render(values)


def _as_text(value: object) -> object:
    """Escaping alone would let a right-to-left mark or a control character through."""
    return value if hasattr(value, "__html__") else "-" if value is None else printable(value)
