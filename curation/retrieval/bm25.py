"""BM25 as bm25s computes it: the paper's configuration, and goldsift's default."""

import re

import bm25s
from bm25s.stopwords import STOPWORDS_EN
from scipy.sparse import csr_array

from curation.retrieval.lexical import Lexical
from curation.text.words import stems

K1, B = 1.8, 1.0
_TOKEN = re.compile(r"\b\w\w+\b")
_STOP_WORDS = frozenset(STOPWORDS_EN)


def paper_terms(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text.lower()) if token not in _STOP_WORDS]


class PaperBm25(Lexical):
    default_tau = 3.0

    def terms(self, text: str) -> list[str]:
        return paper_terms(text)

    def weigh(self, documents: list[list[str]]) -> tuple[dict[str, int], csr_array]:
        model = bm25s.BM25(method="lucene", k1=K1, b=B)
        model.index(documents, show_progress=False)
        data, indices, indptr = (model.scores[part] for part in ("data", "indices", "indptr"))
        return model.vocab_dict, csr_array((data, indices, indptr), shape=(len(indptr) - 1, len(documents)))


class Bm25(PaperBm25):
    """Splits identifiers and stems. Scores shrink with the catalog, so any match passes the threshold."""

    default_tau = 0.0

    def terms(self, text: str) -> list[str]:
        return stems(text)
