"""Fills the templates in this folder. Whatever is not `Markup` goes in as text."""

import base64
import functools
import hashlib
from importlib import resources

import jinja2
import msgspec
from markupsafe import Markup

from duckboard.text import printable


def render(name: str, /, **values: object) -> str:
    return _environment().get_template(name).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read), autoescape=True, trim_blocks=True, finalize=_as_text
    )
    environment.policies["json.dumps_function"] = lambda value, **_: _json(value)
    environment.globals.update(asset=lambda name: Markup(_read(name)), sha256=_sha256)
    return environment


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _sha256(script: str) -> str:
    """A page's security policy lets the script with this hash run, and no other."""
    return f"sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}"


def _as_text(value: object) -> object:
    """Escaping alone would let a right-to-left mark or a control character through."""
    return value if hasattr(value, "__html__") else "-" if value is None else printable(value)
