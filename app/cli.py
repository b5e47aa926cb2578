"""The `goldsift` command."""

import gc
import os
import sys

import click

from goldsift.app.commands import audit, curate, data, inspect, train, ui
from goldsift.errors import GoldsiftError


@click.group(
    commands=[command for group in (ui, data, curate, inspect, audit, train) for command in group.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="goldsift")
@click.pass_context
def goldsift(context: click.Context) -> None:
    """Curate the data that teaches small language models to select tools."""
    # Curation makes millions of small records and hardly any cycles, so collecting often only costs time.
    gc.set_threshold(50_000, 50)
    # The encoder's threads need the interpreter only for moments, and should not wait 5 ms for each.
    sys.setswitchinterval(0.0005)
    if context.invoked_subcommand != "train":
        # Idle BLAS threads spin on the cores that the encoder needs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    try:
        goldsift(prog_name="goldsift")
    except (GoldsiftError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
