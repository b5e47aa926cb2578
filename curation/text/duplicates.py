"""Finds texts that are the same or nearly so, without comparing all pairs. Give it texts as `wording` spells them.

Likeness is the Jaccard index of the texts' word pairs. Two texts that reach the threshold must share one of
their few rarest word pairs, so only those are joined. No pair above the threshold is missed.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import csr_array

NEAR_DUPLICATE = 0.8
_BLOCK = 2000


def exact_repeats(texts: Sequence[str]) -> list[tuple[int, int, float]]:
    """For each text that repeats an earlier one: its position, the first one's, and a likeness of 1."""
    firsts: dict[str, int] = {}
    return [(at, first, 1.0) for at, text in enumerate(texts) if (first := firsts.setdefault(text, at)) != at]


def best_matches(texts: Sequence[str], ranks: Sequence[int]) -> list[tuple[int, int, float]]:
    """For each text that nearly repeats one of a higher rank: its position, the other's, and their likeness."""
    rank = np.asarray(ranks)
    if len(set(ranks)) < 2:
        return []
    shingles, rarest = _shingles(texts)
    sizes = np.diff(shingles.indptr)
    (targets,) = (rank > rank.min()).nonzero()
    target_rarest = rarest[targets].T.tocsr()
    found = []
    for start in range(0, len(texts), _BLOCK):
        near = (rarest[start : start + _BLOCK] @ target_rarest).tocoo()
        a, b = near.row + start, targets[near.col]
        possible = (rank[a] < rank[b]) & (
            np.minimum(sizes[a], sizes[b]) >= NEAR_DUPLICATE * np.maximum(sizes[a], sizes[b])
        )
        a, b = a[possible], b[possible]
        best: dict[int, tuple[float, int]] = {}
        for part in range(0, len(a), 100_000):
            left, right = a[part : part + 100_000], b[part : part + 100_000]
            shared = shingles[left].multiply(shingles[right]).sum(axis=1)
            likeness = shared / (sizes[left] + sizes[right] - shared)
            for hit in (likeness >= NEAR_DUPLICATE).nonzero()[0]:
                text = int(left[hit])
                best[text] = max(best.get(text, (0.0, 0)), (float(likeness[hit]), int(right[hit])))
        found += [(text, other, value) for text, (value, other) in sorted(best.items())]
    return found


def _shingles(texts: Sequence[str]) -> tuple[csr_array, csr_array]:
    """Texts by word pairs: all of them, and each text's rarest."""
    hashes, counts = [], []
    for start in range(0, len(texts), 10 * _BLOCK):
        words = pl.Series([f"^ {text}" for text in texts[start : start + 10 * _BLOCK]]).str.split(" ")
        pairs = words.list.eval((pl.element().shift() + " " + pl.element()).drop_nulls().hash().unique())
        hashes.append(pairs.explode().to_numpy())
        counts.append(pairs.list.len().to_numpy())
    sizes = np.concatenate(counts).astype(np.int64)
    flat = np.concatenate(hashes)
    distinct, frequency = np.unique(flat, return_counts=True)
    rarity = np.argsort(np.argsort(frequency, kind="stable")).astype(np.int32)
    columns = rarity[np.searchsorted(distinct, flat)]
    starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    shingles = csr_array((np.ones(len(columns), dtype=bool), columns, starts), shape=(len(texts), len(distinct)))
    shingles.sort_indices()
    needed = sizes - np.floor(NEAR_DUPLICATE * sizes).astype(np.int64) + 1
    rarest = shingles.copy()
    rarest.data = np.arange(len(columns), dtype=np.int32) < np.repeat(starts[:-1] + needed, sizes)
    rarest.eliminate_zeros()
    return shingles, rarest
