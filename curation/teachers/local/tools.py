"""What the planner knows of each tool: its weighted terms, and what it does."""

import math
from collections import Counter, defaultdict
from functools import cached_property, lru_cache

from goldsift.catalog import Catalog, searchable_text
from goldsift.curation.retrieval.bm25 import search_terms
from goldsift.curation.teachers.local import requests
from goldsift.curation.teachers.local.capabilities import capabilities_of, subject_of

# Descriptions that agree in this many characters open alike.
OPENING = 40


class Tools:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.terms = lru_cache(maxsize=20_000)(self._terms)
        self.capabilities = lru_cache(maxsize=20_000)(self._capabilities)

    def shared(self, tool: str, text: str) -> float:
        """From 0 to 1: how much the text says of what the tool is for. Rare words count most."""
        weights = self.terms(tool)
        return 1 - math.exp(-sum(map(weights.__getitem__, sorted(weights.keys() & search_terms(text)))) / 2)

    def _terms(self, tool_id: str) -> dict[str, float]:
        tool, most = self.catalog[tool_id], math.log(len(self.catalog) + 1)
        fields = {searchable_text(tool): 0.15, tool.service: 0.5, tool.description[:300]: 0.6, tool.name: 1.0}
        return {
            term: weight * math.log((len(self.catalog) + 1) / max(self._frequencies[term] - 0.5, 1)) / most
            for text, weight in fields.items()
            for term in search_terms(text)
        }

    def _capabilities(self, tool_id: str) -> list[str]:
        """A description that opens as another function's does may be a copy of it. The name then goes first."""
        found = capabilities_of(tool := self.catalog[tool_id])
        is_copy = found and len(self._openings[tool.description[:OPENING]]) > 1 and requests.is_english(found[0])
        name_differs = is_copy and subject_of(found[-1]) - set(search_terms(tool.description))
        return [found[-1], *found[:-1]] if name_differs else found

    @cached_property
    def _openings(self) -> dict[str, set[str]]:
        names = defaultdict(set)
        for tool in self.catalog:
            names[tool.description[:OPENING]].add(tool.name)
        return names

    @cached_property
    def _frequencies(self) -> Counter[str]:
        return Counter(term for tool in self.catalog for term in set(search_terms(searchable_text(tool))))
