"""The command that finds the fleet's playbooks."""

from importlib.resources import files

import click


@click.command()
def command() -> None:
    """Print the folder of the Ansible playbooks for a fleet.

    \b
    It holds update.yml, survey.yml, stop.yml, collect.yml and inventory.example.yml:
      ansible-playbook -K -i ducks.yml "$(duckboard playbooks)/survey.yml"
    """
    click.echo(files("duckboard") / "playbooks")
