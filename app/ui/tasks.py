"""The long work that pages start. Each takes its progress last, and returns what to tell the user."""

from collections.abc import Mapping
from pathlib import Path

from app.demo import build_demo
from app.ui import session
from app.ui.uploads import unpacked
from curation.export.writer import export
from curation.importing.arrivals import ImportOptions
from curation.importing.importer import import_paths
from curation.pipeline import Curator
from curation.progress import Progress
from curation.settings import Settings
from store import sources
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
    if not sources.instruction_ids(Project(folder)):
        return "\n".join([*report.lines(), "Now add instructions."])
    return "\n".join([*report.lines(), curate(Project(folder), settings, progress)])


def curate(project: Project, settings: Settings, progress: Progress) -> str:
    curator = Curator(project, settings, progress)
    count = curator.curate()
    spent = curator.usage.lines() if curator.usage.requests else []
    return "\n".join([f"Curated {count:,} instructions." if count else "Everything was up to date.", *spent])


def estimate_cost(project: Project, settings: Settings, progress: Progress) -> str:
    count, usage = Curator(project, settings, progress).estimate()
    return "\n".join([f"Nothing was sent. Curating {count:,} instructions would take about:", *usage.lines()])


def refit_filter(project: Project, settings: Settings, progress: Progress) -> str:
    from curation.scoring.refit import refit

    report = refit(project, settings, progress)
    lines = [report.verdict, *(f"{label}: {before} → {after}" for label, before, after in report.rows())]
    return "\n".join([*lines, "Press Curate to apply it."] if report.adopted else lines)


def write_export(project: Project, settings: Settings, progress: Progress) -> str:
    return f"Exported to {export(project, settings, progress=progress).path}"
