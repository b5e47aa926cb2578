"""What an assessment depends on, beside its own instruction. Light to import: every run asks."""

from pathlib import Path

from curation.settings import Settings
from store import sources
from store.project import Project
from store.records import digest

# Raise it when a change to the code changes assessments.
VERSION = 4
SHIPPED_MODEL = Path(__file__).with_name("model.json")
REFITTED_MODEL = "goldsift-filter.json"


def model_path(project: Project) -> Path:
    refitted = project.folder / REFITTED_MODEL
    return refitted if refitted.exists() else SHIPPED_MODEL


def assessment_recipe(project: Project, settings: Settings) -> str:
    model = model_path(project).read_text(encoding="utf-8", errors="replace")
    return digest(VERSION, model, settings.encoder, sources.catalog_digest(project), sources.training_digest(project))
