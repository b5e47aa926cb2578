"""The `curate` command."""

from pathlib import Path
from typing import Any

import click

from app.commands.inspect import print_funnel
from app.commands.shared import options, progress_bars, project_option, setting, settings_from

curate_options = options(
    setting("--filter", "filter.name", metavar="scored|strict|rescue|none", help="[default: scored]"),
    setting("--threshold", "filter.threshold", type=float, help="The least score that `scored` keeps."),
    setting("--encoder", "encoder", help="An ONNX sentence encoder: a name on the hub, or a folder."),
    setting("--retriever", "retriever.name", help="bm25, bm25-paper, okapi, dense or a trained one's folder."),
    setting("--tau", "retriever.tau", type=float, help="Candidates must score above this."),
    setting("--k", "retriever.k", type=int, help="The most candidates for a substep. [default: 15]"),
    setting("--teacher", "teacher.name", metavar="local|openai", help="[default: local]"),
    setting("--base-url", "teacher.base_url", help="The OpenAI-compatible endpoint."),
    setting("--model", "teacher.model", help="The teacher's model name at that endpoint."),
    click.option("--limit", type=click.IntRange(1), help="Curate only this many instructions."),
)


def curate_project(folder: Path, given: dict[str, Any]) -> None:
    from curation.pipeline import Curator
    from store.project import Project

    project = Project(folder)
    with progress_bars() as progress:
        Curator(project, settings_from(folder, given), progress).curate(given.get("limit"))
    print_funnel(project)


@click.command()
@project_option
@curate_options
def curate(folder: Path, **given: Any) -> None:
    """Filter gold tools, write trajectories and flag leaks. Only what changed is done again."""
    curate_project(folder, given)


COMMANDS = [curate]
