import polars as pl
import pytest

from curation.catalog import Catalog
from curation.progress import silent
from curation.scoring import vector_cache
from curation.scoring.assessor import Assessor
from curation.settings import Settings
from curation.text.encoder import Encoder
from store import sources


def assessed(project):
    assessor = Assessor(project, Catalog(sources.tools(project)), Settings(), silent)
    return assessor.assess(sources.instructions(project, sources.instruction_ids(project)))


def test_a_second_run_encodes_no_tool_again_and_gives_the_same_evidence(imported, monkeypatch):
    encoded, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, texts: encoded.extend(texts) or encode(self, texts))
    first = assessed(imported)
    assert any("SkyCast" in text for text in encoded)
    encoded.clear()
    assert assessed(imported) == first
    assert not any("SkyCast" in text for text in encoded)


def test_another_encoders_vectors_are_not_used(imported):
    first = assessed(imported)
    cached = pl.read_ipc((imported.folder / vector_cache.FILE).read_bytes())
    cached.with_columns(pl.col("vector").reverse()).write_ipc(imported.folder / vector_cache.FILE)
    assert assessed(imported) == first


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_damaged_file_is_made_again(imported, kept):
    first, file = assessed(imported), imported.folder / vector_cache.FILE
    whole = file.read_bytes()
    file.write_bytes(whole[:kept])
    assert assessed(imported) == first
    assert len(file.read_bytes()) == len(whole)
