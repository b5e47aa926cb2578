"""Commands that only look: status and list."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from app.commands.shared import project_option

if TYPE_CHECKING:
    from store.project import Project

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_funnel(project: "Project") -> None:
    from store.listings import funnel

    for name, count in funnel(project).items():
        click.echo(f"{count:>9,}  {name}")


@click.command()
@project_option
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show the funnel, data health, audit progress and cost."""
    from store.listings import funnel
    from store.project import Project

    click.echo(json.dumps(funnel(Project(folder))))


@click.command("list")
@click.argument("name", type=click.Choice(["tools", "instructions", "pairs", "trajectories", "leaks"]))
@project_option
@json_option
def list_command(name: str, folder: Path, as_json: bool) -> None:
    """Print a table of the project, or JSON Lines."""
    from store.listings import listing
    from store.project import Project

    click.echo(listing(Project(folder), name).write_ndjson(), nl=False)


COMMANDS = [status, list_command]
