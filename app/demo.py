"""The sample project."""

from pathlib import Path

from curation import sample
from curation.export.writer import export
from curation.importing.importer import import_paths
from curation.pipeline import Curator
from curation.progress import Progress
from curation.settings import Settings
from store.errors import GoldsiftError
from store.project import Project

MARKER = "goldsift-sample"


def is_demo(folder: Path) -> bool:
    return (folder / MARKER).exists()


def build_demo(folder: Path, progress: Progress) -> Project:
    """Imports, curates and exports the sample. Doing it again keeps what people have decided there."""
    if Project.exists(folder) and not is_demo(folder):
        raise GoldsiftError(f"{folder} holds a project of other data. Choose another folder for the sample.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    import_paths(folder, [sample.FOLDER], progress=progress)
    project, settings = Project(folder), Settings.load(folder)
    Curator(project, settings, progress).curate()
    export(project, settings, progress=progress)
    return project
