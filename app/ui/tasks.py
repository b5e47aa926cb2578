"""The long work that pages start. Each takes its progress last, and returns what to tell the user."""

from collections.abc import Mapping
from pathlib import Path

from app.demo import build_demo
from app.ui import session
from app.ui.uploads import unpacked
from curation.export.writer import export
from curation.importing.batch import ImportOptions
from curation.importing.importer import import_paths
from curation.pipeline import Curator
from curation.progress import Progress
from curation.settings import Settings
from store import listings
from store.project import Project


def open_sample(folder: Path, progress: Progress) -> str:
    build_demo(folder, progress)
    session.switch_to(folder)
    return "The sample is ready. Its instructions and trajectories are model-written, and its services invented."


def add_files(folder: Path, files: Mapping[str, bytes], options: ImportOptions, progress: Progress) -> str:
    with unpacked(files) as paths:
        report = import_paths(folder, paths, options, progress)
    session.switch_to(folder)
    settings = Settings.load(folder)
    if settings.teacher.name != "local":
        return "\n".join([*report.lines(), "Press Curate to send them to the teacher."])
    if not listings.funnel(Project(folder))["instructions"]:
        return "\n".join([*report.lines(), "Now add instructions."])
    return "\n".join([*report.lines(), curate(Project(folder), settings, progress)])


def curate(project: Project, settings: Settings, progress: Progress) -> str:
    count = Curator(project, settings, progress).curate()
    pending = listings.funnel(project)["pending"]
    done = f"Curated {count:,} instructions." if count else "Everything was up to date."
    return f"{done} {pending:,} are still pending." if pending else done


def write_export(project: Project, settings: Settings, progress: Progress) -> str:
    return f"Exported to {export(project, settings, progress=progress).path}"
