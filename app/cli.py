"""The `goldsift` command."""

import sys

import click

from app.commands import audit, curate, data, inspect, refit, train, ui
from store.errors import GoldsiftError


@click.group(
    commands=[command for group in (ui, data, curate, inspect, audit, refit, train) for command in group.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="goldsift")
def goldsift() -> None:
    """Curate the data that teaches small language models to select tools."""


def main() -> None:
    try:
        goldsift(prog_name="goldsift")
    except (GoldsiftError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
