"""The public Python and the config's keys. As a script, it prints those of its own Python."""

import inspect
import json
import typing

import duckboard
from duckboard.config.settings import Settings


def public_python():
    """By name: a function's parameters in order, and a class's public bases."""
    names = {name: getattr(duckboard, name) for name in duckboard.__all__}
    names |= {f"Robot.{n}": m for n, m in vars(duckboard.Robot).items() if not n.startswith("_")}
    return {name: _describe(value) for name, value in names.items()}


def _describe(value):
    if inspect.isclass(value) and issubclass(value, Exception):
        return [base.__name__ for base in value.__mro__ if base.__name__ in duckboard.__all__]
    return list(inspect.signature(value).parameters) if callable(value) else []


def config_keys(kind=Settings, prefix=""):
    for name, hint in typing.get_type_hints(kind).items():
        hint = typing.get_args(hint)[0] if typing.get_origin(hint) is tuple else hint
        if getattr(hint, "__module__", "").startswith("duckboard"):
            yield from config_keys(hint, f"{prefix}{name}.")
        else:
            yield prefix + name


if __name__ == "__main__":
    print(json.dumps({**public_python(), "robotd.toml": list(config_keys())}))
