"""Every command's arguments and flags. As a script, it prints those of the Python that runs it."""

import json

import click

from duckboard.cli.main import main


def command_line(command=main, words=("duckboard",)):
    """By command: each flag by its spelling, and each argument by its position."""
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    options = [each for each in command.params if isinstance(each, click.Option)]
    described = {f"argument {n}": _describe(each) for n, each in enumerate(arguments, 1)}
    described |= {spelling: _describe(each) for each in options for spelling in each.opts}
    commands = {" ".join(words): described}
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            commands |= command_line(command.get_command(None, name), (*words, name))
    return commands


def _describe(parameter):
    traits = {
        "required": parameter.required,
        "takes no value": getattr(parameter, "is_flag", False),
        "repeats": parameter.multiple or parameter.nargs == -1,
        f"reads ${parameter.envvar}": parameter.envvar,
        **{f"accepts {choice}": True for choice in getattr(parameter.type, "choices", ())},
    }
    return [trait for trait, holds in traits.items() if holds]


if __name__ == "__main__":
    print(json.dumps(command_line()))
