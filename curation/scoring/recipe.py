"""What an assessment depends on, beside its own instruction. Light to import: every run asks."""

from curation.settings import Settings
from store import sources
from store.project import Project
from store.records import digest

# Raise it when a change to the code changes assessments.
VERSION = 2


def assessment_recipe(project: Project, settings: Settings) -> str:
    return digest(VERSION, settings.encoder, sources.catalog_digest(project), sources.training_digest(project))
