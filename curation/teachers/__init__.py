"""Teachers judge paraphrases and write trajectories."""

from curation.catalog import Catalog
from curation.settings import Settings
from curation.teachers.base import Teacher
from store.errors import GoldsiftError


def open_teacher(catalog: Catalog, settings: Settings) -> Teacher:
    if settings.teacher.name == "openai":
        raise GoldsiftError("The openai teacher is not built yet.")
    from curation.teachers.local import LocalTeacher

    return LocalTeacher(catalog, settings.encoder)
