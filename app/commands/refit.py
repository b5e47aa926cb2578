"""The `refit` command."""

import json
from pathlib import Path

import click

from app.commands.shared import progress_bars, project_option


@click.command()
@project_option
@click.option("--reset", is_flag=True, help="Go back to the filter that ships with goldsift.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def refit(folder: Path, reset: bool, as_json: bool) -> None:
    """Refit the scored filter on the project's audit decisions, and show the figures before and after."""
    from curation.scoring import refit as refitting
    from curation.settings import Settings
    from store.project import Project

    project = Project(folder)
    if reset:
        refitting.reset(project)
        click.echo("The project uses the shipped filter. Curate again to apply it.")
        return
    with progress_bars() as progress:
        report = refitting.refit(project, Settings.load(folder), progress)
    if as_json:
        figures = {"before": report.before._asdict(), "after": report.after._asdict()}
        click.echo(json.dumps(report._asdict() | figures | {"adopted": report.adopted}))
        return
    for title, before, after in [("Cross-validated by instruction", "Shipped", "Refitted"), *report.rows()]:
        click.echo(f"{title:<34}{before:>9}{after:>10}")
    click.echo(report.verdict)


COMMANDS = [refit]
