"""Compares an instruction's segments with its gold tools and with the rest of the catalog."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from curation.scoring.contest import Features, contest
from curation.scoring.documents import Document, Documents
from curation.scoring.space import on_grid
from curation.text.clauses import Segment, segments
from curation.text.encoder import Vectors
from curation.text.words import stems
from store.records import Instruction

# A match with a goal or with the setting counts less than one with a request.
DISCOUNT = {"request": 0.0, "goal": 0.07, "context": 0.2}
# How sharply a tool's attention goes to its best segment.
TEMPERATURE = 0.07


@dataclass(frozen=True)
class Reading:
    """Matrices have a row for each gold tool and a column for each segment."""

    instruction: Instruction
    gold: list[int]
    segments: list[Segment]
    vectors: Vectors
    discount: np.ndarray
    cosines: np.ndarray
    # Meaning and shared words in one number.
    fit: np.ndarray
    # For each tool, the mean of the segments that it attends to.
    served: Vectors
    # For each segment, the catalog's nearest tool and its cosine.
    nearest: list[tuple[int, float]]
    features: Features


def read(instructions: Sequence[Instruction], documents: Documents) -> Iterator[Reading]:
    """Give it a few dozen instructions at a time, each with some gold that the catalog holds."""
    cuts = [segments(instruction.instruction) for instruction in instructions]
    vectors = documents.space.encode([segment.text for cut in cuts for segment in cut])
    edges = np.cumsum([0, *map(len, cuts)])
    cosines = vectors @ documents.vectors.T
    for instruction, cut, (start, end) in zip(instructions, cuts, pairwise(edges), strict=True):
        yield _read(instruction, cut, vectors[start:end], cosines[start:end], documents)


def _read(
    instruction: Instruction, cut: list[Segment], vectors: Vectors, catalog_cosines: np.ndarray, documents: Documents
) -> Reading:
    gold = [documents.catalog.positions[tool] for tool in instruction.known_gold]
    tools = [documents[position] for position in gold]
    discount = np.array([DISCOUNT[segment.role] for segment in cut])
    said = [{word: documents.rarity(word) for word in stems(segment.text)} for segment in cut]
    bm25 = documents.bm25.scores([segment.text for segment in cut])
    bm25 /= bm25.max(axis=1, keepdims=True) + 3
    hybrid = catalog_cosines + 0.3 * bm25
    cosines, keywords = catalog_cosines[:, gold].T, bm25[:, gold].T
    name = np.array([[sum(v for w, v in tool.name.items() if w in words) for words in said] for tool in tools])
    cover = np.array([[sum(v for w, v in words.items() if w in tool.everything) for words in said] for tool in tools])
    cover = cover / [sum(words.values()) + 0.5 for words in said]
    fit = 0.8 * cosines + 0.2 * keywords + 0.15 * name
    fits = {"cosine": cosines, "bm25": keywords, "name": name, "cover": cover, "fit": fit}
    features = contest({kind: matrix - discount for kind, matrix in fits.items()})
    discounted = fit - discount
    features |= _in_catalog(hybrid, gold, tools, discounted.argmax(axis=1))
    features |= _shared_words(tools, cut, said, documents.rarity)
    features |= _gold_set(discounted, documents.vectors[gold], tools, cut)
    nearest = hybrid.argmax(axis=1)
    return Reading(
        instruction=instruction,
        gold=gold,
        segments=cut,
        vectors=vectors,
        discount=discount,
        cosines=cosines,
        fit=fit,
        served=on_grid(_attention(discounted) @ vectors),
        nearest=[(int(tool), float(row[tool])) for tool, row in zip(nearest, catalog_cosines, strict=True)],
        features=features,
    )


def _attention(fit: np.ndarray) -> np.ndarray:
    """Each tool favours its best segments, and shuns those that another tool fits better."""
    weights = np.exp((fit - fit.max()) / TEMPERATURE)
    weights = weights * np.sqrt(weights / weights.sum(axis=0))
    return weights / weights.sum(axis=1, keepdims=True)


def _in_catalog(scores: np.ndarray, gold: list[int], tools: list[Document], best: np.ndarray) -> Features:
    """How the tool compares, for its best segment, with the whole catalog and with its own service."""
    rows = [(scores[segment], scores[segment, position]) for segment, position in zip(best, gold, strict=True)]
    return {
        "catalog_rank": np.log1p([np.count_nonzero(row > own) for row, own in rows]),
        "catalog_margin": np.array([own - row.max() for row, own in rows]),
        "sibling_margin": np.array([own - row[t.siblings].max() for (row, own), t in zip(rows, tools, strict=True)]),
    }


def _shared_words(
    tools: list[Document], cut: list[Segment], said: list[dict[str, float]], rarity: Callable[[str], float]
) -> Features:
    everything = {word for words in said for word in words}
    asked = {w: v for words, s in zip(said, cut, strict=True) if s.role != "context" for w, v in words.items()}
    features = {
        "name_said": np.array([sum(v for w, v in tool.name.items() if w in everything) for tool in tools]),
        "service_said": np.array([len(tool.service & everything) / max(len(tool.service), 1) for tool in tools]),
        "name_unsaid": np.array([max(map(rarity, tool.name.keys() - everything), default=0) for tool in tools]),
        "purpose_said": np.array(
            [math.fsum(map(rarity, t.purpose & everything)) / (t.purpose_size + 1) for t in tools]
        ),
    }
    weights = np.array(list(asked.values()))
    for field in ("purpose", "everything"):
        has = np.array([[word in getattr(tool, field) for word in asked] for tool in tools], dtype=bool)
        features[f"{field}_shared"] = np.log1p(has @ weights)
        features[f"{field}_unique"] = np.log1p((has & (has.sum(axis=0) == 1)) @ weights)
    return features


def _gold_set(fit: np.ndarray, vectors: Vectors, tools: list[Document], cut: list[Segment]) -> Features:
    """Counts are capped near the largest that the labels hold, so that no size of gold set decides alone."""
    count = len(tools)
    segment, best = fit.argmax(axis=1), fit.max(axis=1)
    clause = np.array([cut[index].clause for index in segment])
    service = np.array([tool.siblings[0] for tool in tools])
    likeness = np.maximum(vectors @ vectors.T - 2 * np.eye(count), 0)
    same_segment = segment[:, None] == segment
    requests = sum(s.whole and s.role == "request" for s in cut)
    return {
        "twin": likeness.max(axis=1),
        "better_twin": (likeness * (same_segment & (best > best[:, None]))).max(axis=1),
        "same_segment": np.minimum(same_segment.sum(axis=1), 4),
        "same_clause": np.minimum((clause[:, None] == clause).sum(axis=1), 4),
        "same_service": np.minimum((service[:, None] == service).sum(axis=1), 4),
        "others_fit": (best.sum() - best) / (count - 1) if count > 1 else np.full(1, 0.6),
        "surplus": np.full(count, max(min(count - requests, 3), -2)),
        "segments": np.full(count, math.log(min(len(cut), 12))),
        "parameters": np.log1p([min(tool.parameters, 12) for tool in tools]),
        "takes_query": np.array([float(tool.takes_query) for tool in tools]),
        "takes_id": np.array([float(tool.takes_id) for tool in tools]),
        "documentation": np.log1p([len(tool.purpose) for tool in tools]),
    }
