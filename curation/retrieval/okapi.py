"""BM25 as rank-bm25 computes it."""

from rank_bm25 import BM25Okapi
from scipy.sparse import csr_array

from curation.retrieval.bm25 import K1, B, PaperBm25


class Okapi(PaperBm25):
    # Okapi's scores are about k1 + 1 times Lucene's.
    default_tau = PaperBm25.default_tau * (K1 + 1)

    def weigh(self, documents: list[list[str]]) -> tuple[dict[str, int], csr_array]:
        model = BM25Okapi(documents, k1=K1, b=B)
        rows = {term: row for row, term in enumerate(model.idf)}
        damping = [K1 * (1 - B + B * length / model.avgdl) for length in model.doc_len]
        terms, tools, weights = zip(
            *(
                (rows[term], tool, model.idf[term] * count * (K1 + 1) / (count + damping[tool]))
                for tool, counts in enumerate(model.doc_freqs)
                for term, count in counts.items()
            ),
            strict=True,
        )
        return rows, csr_array((weights, (terms, tools)), shape=(len(rows), len(documents)))
