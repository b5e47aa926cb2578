"""Scores queries by adding up term weights that a BM25 library has worked out."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from curation.catalog import searchable_text
from curation.retrieval.base import Retriever


class Lexical(Retriever):
    @abstractmethod
    def terms(self, text: str) -> list[str]: ...

    @abstractmethod
    def weigh(self, documents: list[list[str]]) -> tuple[dict[str, int], csr_array]:
        """Each term's row number, and a matrix of terms by tools."""

    def index(self) -> None:
        documents = [self.terms(searchable_text(tool)) for tool in self.catalog]
        empty: tuple[dict[str, int], csr_array] = {}, csr_array((0, len(documents)))
        rows, weights = self.weigh(documents) if any(documents) else empty
        self._dtype = weights.dtype
        spans = [slice(*ends) for ends in zip(weights.indptr, weights.indptr[1:], strict=False)]
        self._postings = {
            term: (weights.indices[spans[row]].astype(np.intp), weights.data[spans[row]])
            for term, row in rows.items()
            if row < len(spans)
        }

    def scores(self, queries: Sequence[str]) -> NDArray[np.floating]:
        totals = np.zeros((len(queries), len(self.catalog)), dtype=self._dtype)
        for total, query in zip(totals, queries, strict=True):
            for term in self.terms(query):
                if term in self._postings:
                    tools, weights = self._postings[term]
                    total[tools] += weights
        return totals
