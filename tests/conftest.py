import hypothesis
import pytest

from curation.importing.importer import import_paths
from curation.pipeline import Curator
from curation.settings import Settings
from store.project import Project
from tests.support import write_data

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def imported(tmp_path):
    import_paths(tmp_path / "project", [write_data(tmp_path / "data")])
    return Project(tmp_path / "project")


@pytest.fixture
def curated(imported):
    Curator(imported, Settings()).curate()
    return imported
