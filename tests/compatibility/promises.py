"""Compares what a release offered with what is offered now. Additions are no break."""

import json
from pathlib import Path

FIRST, LATEST = RELEASES = ("bc14dbd", "2a38365")
# Each break that was made on purpose, as the tests word it. CHANGELOG.md has its upgrade step.
ANNOUNCED = frozenset(())

_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_TYPES |= {list: "array", dict: "object"}


def pinned_robot(release):
    return Path(__file__).with_name(release) / "robot"


def pinned(release, name):
    return json.loads((Path(__file__).with_name(release) / f"{name}.json").read_text())


def unannounced(breaks):
    return [each for each in breaks if each not in ANNOUNCED]


def shape_of(document):
    """The types at each path, such as {".slots[].path": ["null", "string"]}."""
    found = {}

    def visit(path, value):
        found.setdefault(path or ".", set()).add(_TYPES[type(value)])
        if isinstance(value, dict):
            for key, member in value.items():
                visit(f"{path}.{key}", member)
        elif isinstance(value, list):
            for item in value:
                visit(f"{path}[]", item)

    visit("", document)
    return {path: sorted(types) for path, types in found.items()}


def broken_answers(released, now):
    """Both map a step's name to its `shape`, and to the `values` that programs branch on."""
    for step, old in released.items():
        new = now[step]
        for name, value in old["values"].items():
            if (found := new["values"].get(name)) != value:
                yield f"{step}: {name} was {value!r}, and is {found!r}"
        for path, types in old["shape"].items():
            allowed = {*types, "integer"} if "number" in types else set(types)
            if path not in new["shape"]:
                yield f"{step}: {path} is gone"
            elif types != ["null"] and not allowed.issuperset(new["shape"][path]):
                yield f"{step}: {path} was {types}, and is {new['shape'][path]}"


def broken_arguments(released, now):
    for command, old in released.items():
        if command not in now:
            yield f"{command} is gone"
            continue
        for name in old.keys() - now[command].keys():
            yield f"{command}: {name} is gone"
        for name, traits in now[command].items():
            before = set(old.get(name, ()))
            for trait in before - {*traits, "required"} if name in old else ():
                yield f"{command}: {name} no longer {trait}"
            if "required" in set(traits) - before:
                yield f"{command}: {name} is newly required"
            if name in old and "takes no value" in set(traits) - before:
                yield f"{command}: {name} no longer takes a value"


def broken_python(released, now):
    for name, parts in released.items():
        if name not in now:
            yield f"{name} is gone"
        elif name == "robotd.toml":
            yield from (f"robotd.toml: {key} is gone" for key in parts if key not in now[name])
        elif now[name][: len(parts)] != parts:
            yield f"{name} had {parts}, and has {now[name]}"
