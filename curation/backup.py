"""Copies a project while others use it."""

import shutil
from datetime import datetime
from pathlib import Path

from curation.files import replacing_folder
from store import replies
from store.errors import GoldsiftError
from store.project import Project


def back_up(project: Project, destination: Path | None = None) -> Path:
    """The copy is a project itself. Exports are left out, as it can write them again."""
    destination = (destination or project.folder / "backups" / f"{datetime.now():%Y-%m-%d-%H%M%S}").resolve()
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise GoldsiftError(f"{destination} already exists. A backup goes into a new or empty folder.")
    replies.settle(project)
    with replacing_folder(destination) as copy, project.at_rest():
        for file in filter(Path.is_file, project.folder.glob("goldsift[.-]*")):
            shutil.copy(file, copy)
        if (project.folder / "prompts").is_dir():
            shutil.copytree(project.folder / "prompts", copy / "prompts")
    return destination
