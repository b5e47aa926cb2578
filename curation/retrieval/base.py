"""What every retriever shares: keep the tools on offer that score above τ, then the top K."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goldsift.catalog import Catalog
from goldsift.records import Message
from goldsift.settings import RetrieverSettings

BATCH = 256
# The tool that suits the context best gains this share of the query's best score.
CONTEXT_WEIGHT = 0.5
RECENT_CHARS = 300

Scores = NDArray[np.floating]


class Candidates(NamedTuple):
    """Best first."""

    ids: list[str]
    scores: list[float]


class Request(NamedTuple):
    """A user's turn, with what was said before it and the tools that could be called. None offers all."""

    instruction: str
    context: Sequence[Message] = ()
    offered: Collection[str] | None = None

    def last(self, role: str) -> str:
        """The latest message of a role. A long one is cut to its two ends, which say what it is about and asks."""
        text = next((m.content for m in reversed(self.context) if m.role == role and m.content.strip()), "")
        return text if len(text) <= RECENT_CHARS else f"{text[: RECENT_CHARS // 2]} {text[-RECENT_CHARS // 2 :]}"


class Retriever(ABC):
    default_tau: float
    # Whether a tool on offer is a candidate even if it does not reach the retriever's own threshold.
    lists_all_offered = False

    def __init__(self, catalog: Catalog, settings: RetrieverSettings, encoder: str, cache: Path | None = None) -> None:
        self.catalog = catalog
        self.settings = settings
        self.encoder_name = encoder
        # A folder in which the tools' vectors may be kept.
        self.cache = cache
        self.ids = np.array([tool.id for tool in catalog], dtype=object)
        # For each tool, a number that all versions of its function share.
        self.functions = np.unique([catalog.canonical(tool.id) for tool in catalog], return_inverse=True)[1]
        self._everything = np.arange(len(catalog))
        self._spare_versions = len(catalog) - len(set(self.functions.tolist()))
        self.index()
        self.tau = self.default_tau if settings.tau is None else settings.tau

    @abstractmethod
    def index(self) -> None:
        """Prepares to score `self.catalog`."""

    @abstractmethod
    def scores(self, queries: Sequence[str]) -> Scores:
        """A row for each query and a column for each tool. A row never depends on the other queries."""

    def search(
        self,
        queries: Sequence[str],
        k: int | None = None,
        *,
        offered: Collection[str] | None = None,
        context: Sequence[Message] = (),
        instruction: str = "",
    ) -> list[Candidates]:
        """Each query's candidates. The versions of a function take one place, under the id that scores best.
        With `instruction`, the queries are the substeps of its plan."""
        request, pool = Request(instruction, context, offered), self.pool(offered)
        if not len(pool):
            return [Candidates([], []) for _ in queries]
        listed = offered is not None and self.lists_all_offered and self.settings.tau is None
        return [
            self.best(row, pool, k or self.settings.k, -np.inf if listed else self.tau)
            for start in range(0, len(queries), BATCH)
            for row in self.scores_for(request, queries[start : start + BATCH], pool)
        ]

    def shortlist(self, request: Request, k: int) -> Candidates:
        """The best tools for a whole request."""
        return self.search([request.instruction], k, offered=request.offered, context=request.context)[0]

    def pool(self, offered: Collection[str] | None) -> NDArray[np.intp]:
        """The positions of the tools on offer, in catalog order."""
        if offered is None:
            return self._everything
        return np.array(sorted({self.catalog.positions[t] for t in offered if t in self.catalog}), dtype=np.intp)

    def scores_for(self, request: Request, queries: Sequence[str], pool: NDArray[np.intp]) -> Scores:
        """A column for each tool of the pool. The last exchange decides where a query such as "go ahead" cannot."""
        recent = f"{request.last('user')} {request.last('assistant')}".strip()
        rows = self.scores([*queries, recent] if recent else queries)
        rows = rows if request.offered is None else rows[:, pool]
        return self.with_context(rows[:-1], rows[-1].clip(0)) if recent else rows

    def with_context(self, own: Scores, fit: Scores) -> Scores:
        """Word scores grow with a text's length, so the context's are brought to the scale of each query's."""
        best = own.max(axis=1, keepdims=True)
        return own + CONTEXT_WEIGHT * np.where(best > 0, best, fit.max()) * fit / (fit.max() or 1)

    def best(self, row: Scores, pool: NDArray[np.intp], k: int, tau: float) -> Candidates:
        (above,) = (row > tau).nonzero()
        scores, depth = row[above], k + self._spare_versions
        if len(scores) > depth:
            contenders = scores >= np.partition(scores, -depth)[-depth]
            above, scores = above[contenders], scores[contenders]
        # A stable sort leaves ties in catalog order.
        order = np.argsort(-scores, kind="stable")
        if self._spare_versions and len(set(functions := self.functions[pool[above[order]]].tolist())) < len(order):
            order = order[np.sort(np.unique(functions, return_index=True)[1])]
        return Candidates(self.ids[pool[above[order[:k]]]].tolist(), scores[order[:k]].tolist())
