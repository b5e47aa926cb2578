"""Which tool a phrase of a request asks for, if any: a softmax over the tools on offer and "no tool".

Every tool is scored by its documentation. One that was seen in training also has weights of its own.
"""

import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from goldsift.catalog import Catalog, summary
from goldsift.curation.retrieval.base import Request
from goldsift.curation.retrieval.bm25 import Bm25, NameCoverage, search_terms
from goldsift.curation.retrieval.dense import encode_documents
from goldsift.curation.text.clauses import segments
from goldsift.curation.text.encoder import Vectors, load_encoder
from goldsift.curation.text.spelling import words
from goldsift.records import Tool
from goldsift.settings import DEFAULT_ENCODER, RetrieverSettings

# Brings a cosine to the scale of a logit.
SHARPNESS = 10
# The ways in which a text is matched with a tool: cosine, BM25, and the share of the tool's name that it holds.
KINDS = 3
# Those for the instruction, the agent's last message and the user's one before; whether the tool was called; and
# the two messages' again, as far as the instruction is vague.
REQUEST_KINDS = 5 * KINDS + 1
# An instruction is wholly vague if no tool on offer reaches the first cosine, and not at all from the second.
VAGUE = (0.15, 0.45)
# One that agrees to something is vague too, whatever else it mentions.
_AGREES = re.compile(r"^\W*(?:yes|yeah|yep|sure|ok|okay|好的|是的|可以)\b|\b(?:go ahead|proceed|go with)\b", re.I)
# The weights of the agent's last message and of each earlier call in a turn's situation.
SAID, CALLED = 0.7, 0.2
# How much of a tool's vector comes from its summary, its name and its parameters.
VIEWS = np.array([0.6, 0.25, 0.15], np.float32)
# Marks a term that is two words in a row.
PAIR = "two words: "
# A clause that forbids something names the very tool that must not be called.
_FORBIDS = re.compile(
    r"(?:^|(?<=[.!?;,] )|\b(?:but|and) )(?:please )?(?:do not|don['’]?t|no need to) "
    r"(?!forget|hesitate|know|have|remember|worry|care|mind|you|we|I\b)(?:(?! but )[^.!?;,]){1,200}[.!]?",
    re.IGNORECASE,
)


def without_prohibitions(instruction: str) -> str:
    """Empty if the instruction does nothing but forbid."""
    rest, count = _FORBIDS.subn("", instruction)
    return rest.strip(" ,;.") if count else instruction


class Reading(NamedTuple):
    """A request as the models read it."""

    request: Request
    # The instruction's own phrases come first, then any further substeps.
    phrases: list[str]
    vectors: Vectors
    terms: list[dict[str, float]]
    # The instruction, the agent's last message and the user's one before, with zeros for one that is absent.
    around: list[str]
    around_vectors: Vectors
    around_terms: dict[str, float]
    # The names of the tools that the context shows being called, oldest first.
    called: list[str]
    # The default encoder cannot read the instruction's script, so words must count for more.
    foreign: bool

    @property
    def situation(self) -> Vectors:
        """A unit vector that is close for turns which say much the same at much the same point of a conversation."""
        if not self.request.context:
            return self.around_vectors[0]
        vector = self.around_vectors[0] + SAID * self.around_vectors[1]
        for name, weight in {
            **dict.fromkeys(self.called, CALLED),
            **dict.fromkeys(self.called[-1:], 2 * CALLED),
        }.items():
            vector[zlib.crc32(name.encode()) % len(vector)] += weight
        return vector / (np.linalg.norm(vector) or 1)


def read(encoder: str, requests: Sequence[Request], substeps: Sequence[Sequence[str]] = ()) -> list[Reading]:
    kinds, arounds, encoded = [], [], []
    for request, further in zip(requests, substeps or [()] * len(requests), strict=True):
        instruction = without_prohibitions(request.instruction)
        found = segments(instruction)
        split = {segment.clause for segment in found if not segment.whole}
        own = {s.text: f"{s.role} {'whole' if s.whole else 'part'}{' of a list' * (s.clause in split)}" for s in found}
        kinds.append(own | {text: "request whole" for text in further if text not in own})
        arounds.append([instruction, request.last("assistant"), request.last("user")])
        # An instruction of one phrase is encoded once.
        encoded.append([instruction, *list(kinds[-1])[1:]] if len(own) == 1 else list(kinds[-1]))
    model = load_encoder(encoder)
    texts = list(dict.fromkeys(text for group in (*arounds, *encoded) for text in group if text))
    vectors = dict(zip(texts, model.encode(texts), strict=True)) | {"": np.zeros(model.dimensions, np.float32)}
    readings = []
    for request, phrases, around, sources in zip(requests, kinds, arounds, encoded, strict=True):
        called = [message.content.partition("(")[0] for message in request.context if message.role == "tool"]
        history = {f"called {name}": 0.5 for name in called} | {f"just called {name}": 0.5 for name in called[-1:]}
        readings.append(
            Reading(
                request,
                list(phrases),
                np.array([vectors[text] for text in sources]),
                [{kind: 1.0, "any phrase": 1.0, **_terms(text), **_pairs(text)} for text, kind in phrases.items()],
                around,
                np.array([vectors[text] for text in around]),
                _terms(around[0], "near ") | _terms(around[1], "said ") | _terms(around[2], "before ") | history,
                called,
                encoder == DEFAULT_ENCODER and len(around[0].encode()) > 1.5 * len(around[0]),
            )
        )
    return readings


def _terms(text: str, prefix: str = "") -> dict[str, float]:
    return _at_unit_length(search_terms(text), prefix)


def _pairs(text: str) -> dict[str, float]:
    return _at_unit_length(map(" ".join, pairwise(search_terms(text))), PAIR)


def _at_unit_length(terms: Iterable[str], prefix: str) -> dict[str, float]:
    distinct = dict.fromkeys(terms)
    return {prefix + term: len(distinct) ** -0.5 for term in distinct}


class Matches(NamedTuple):
    """How well each tool's documentation matches a batch of readings."""

    # Kinds by phrases by tools, and kinds by readings by tools. Without any context, its kinds are left off.
    of_phrases: Vectors
    of_requests: Vectors
    # Readings by tools: which can be chosen. Of a function's versions, only the first on offer can.
    allowed: NDArray[np.bool_]


class ToolIndex:
    def __init__(self, catalog: Catalog, encoder: str, cache: Path | None = None) -> None:
        self.catalog, self.encoder = catalog, encoder
        views = encode_documents(encoder, [text for tool in catalog for text in _views(tool)], cache)
        self.vectors = np.tensordot(VIEWS, views.reshape(len(catalog), len(VIEWS), views.shape[1]), (0, 1))
        self.vectors /= np.linalg.norm(self.vectors, axis=1, keepdims=True)
        self.bm25 = Bm25(catalog, RetrieverSettings(), encoder)
        self._names = NameCoverage(catalog, RetrieverSettings(), encoder)
        self.services = np.unique([tool.service or tool.id for tool in catalog], return_inverse=True)[1]
        self._by_name: dict[str, list[int]] = {}
        for position, tool in enumerate(catalog):
            for name in {tool.id, tool.name}:
                self._by_name.setdefault(name, []).append(position)
        self._everything = self._allowed(None)

    def matches(self, batch: Sequence[Reading]) -> Matches:
        depth = 3 if any(reading.request.context for reading in batch) else 1
        phrases = [text for reading in batch for text in reading.phrases]
        texts = [*phrases, *(reading.around[at] for at in range(depth) for reading in batch)]
        vectors = [*(r.vectors for r in batch), *(r.around_vectors[at : at + 1] for at in range(depth) for r in batch)]
        tables = np.empty((KINDS, len(texts), len(self.catalog)), np.float32)
        queries = SHARPNESS * np.concatenate(vectors)
        # An instruction of one phrase has one vector twice, and a product with one vector is several times as fast.
        tables[0] = self.vectors @ queries[0] if (queries == queries[0]).all() else queries @ self.vectors.T
        np.log1p(self.bm25.scores(texts), out=tables[1])
        tables[2] = self._names.scores(texts)
        of_requests = np.concatenate(np.split(tables[:, len(phrases) :], depth, axis=1))
        allowed = np.array([self.allowed(reading.request.offered) for reading in batch])
        if depth > 1:
            called = np.zeros_like(of_requests[:1])
            for row, reading in zip(called[0], batch, strict=True):
                row[[position for name in reading.called for position in self._by_name.get(name, [])]] = 1
            best = of_requests[0].max(axis=1, where=allowed, initial=0) / SHARPNESS
            agrees = [bool(_AGREES.search(reading.around[0])) for reading in batch]
            vagueness = np.maximum(np.interp(best, VAGUE, (1, 0)), agrees).astype(np.float32)
            of_requests = np.concatenate([of_requests, called, of_requests[KINDS:] * vagueness[:, None]])
        return Matches(tables[:, : len(phrases)], of_requests, allowed)

    def allowed(self, offered: Collection[str] | None) -> NDArray[np.bool_]:
        return self._everything if offered is None else self._allowed(offered)

    def _allowed(self, offered: Collection[str] | None) -> NDArray[np.bool_]:
        pool, allowed = self.bm25.pool(offered), np.zeros(len(self.catalog), bool)
        allowed[pool[np.unique(self.bm25.functions[pool], return_index=True)[1]]] = True
        return allowed


def _views(tool: Tool) -> list[str]:
    name = " ".join(words(tool.name))
    takes = " ".join(parameter.description or parameter.name for parameter in tool.parameters)
    return [summary(tool), name, f"{name}. {takes}"]


class Inputs(NamedTuple):
    """A batch as the phrase model multiplies it. `owners` has each phrase's reading."""

    matches: Matches
    owners: NDArray[np.intp]
    foreign: NDArray[np.intp]
    vectors: Vectors
    around: Vectors
    terms: csr_array
    around_terms: csr_array
    # For each phrase, the best match of each kind that it and its instruction have on offer.
    best: Vectors


@dataclass
class PhraseModel:
    vocabulary: dict[str, int]
    # Shared by all tools: the weight of each kind of match, and for "no tool" of each kind's best.
    # There is a row for text that the encoder can read, and one for foreign text.
    mix: Vectors
    # A column for each tool seen in training, then one for "no tool". The rows of `by_vector` are for the
    # phrase, the instruction and the agent's last message.
    by_vector: Vectors
    by_term: Vectors

    def inputs(self, batch: Sequence[Reading], index: ToolIndex) -> Inputs:
        matches = index.matches(batch)
        owners = np.repeat(np.arange(len(batch)), [len(reading.phrases) for reading in batch])
        of_phrases = matches.of_phrases.max(axis=2, where=matches.allowed[owners], initial=0)
        of_instructions = matches.of_requests[:KINDS].max(axis=2, where=matches.allowed, initial=0)
        depth = 2 if len(matches.of_requests) > KINDS else 1
        return Inputs(
            matches,
            owners,
            np.array([reading.foreign for reading in batch], np.intp),
            np.concatenate([reading.vectors for reading in batch]),
            np.array([reading.around_vectors[:depth].ravel() for reading in batch]),
            self._sparse([terms for reading in batch for terms in reading.terms]),
            self._sparse([reading.around_terms for reading in batch]),
            np.concatenate([of_phrases, of_instructions[:, owners]]).T,
        )

    def probabilities(self, inputs: Inputs, columns: NDArray[np.intp]) -> Vectors:
        """Phrases by tools, with "no tool" last. `columns` has each tool's own column, or -1 for a new tool."""
        matches, owners, width = inputs.matches, inputs.owners, inputs.vectors.shape[1]
        around = inputs.around @ self.by_vector[width:][: inputs.around.shape[1]] + inputs.around_terms @ self.by_term
        own = inputs.vectors @ self.by_vector[:width] + inputs.terms @ self.by_term + around[owners]
        mix = self.mix[inputs.foreign]
        shared = np.einsum("rk,krt->rt", mix[:, KINDS:][:, : len(matches.of_requests)], matches.of_requests)
        shared[~matches.allowed] = -np.inf
        logits = np.empty((len(owners), len(columns) + 1), np.float32)
        logits[:, :-1] = np.einsum("pk,kpt->pt", mix[owners, :KINDS], matches.of_phrases) + shared[owners]
        (seen,) = (columns >= 0).nonzero()
        logits[:, seen] += own[:, columns[seen]]
        logits[:, -1] = own[:, -1] + (mix[owners, KINDS + REQUEST_KINDS :] * inputs.best).sum(axis=1)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True), out=logits)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def _sparse(self, rows: Sequence[dict[str, float]]) -> csr_array:
        known = [{self.vocabulary[t]: w for t, w in row.items() if t in self.vocabulary} for row in rows]
        weights = np.array([weight for row in known for weight in row.values()], dtype=np.float32)
        places = np.array([place for row in known for place in row], np.int32), np.cumsum([0, *map(len, known)])
        return csr_array((weights, *places), shape=(len(known), len(self.vocabulary)))
