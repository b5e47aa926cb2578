"""Finds the tool that an annotator has in mind."""

from curation.catalog import Catalog
from curation.retrieval import open_retriever
from curation.settings import RetrieverSettings
from curation.text.spelling import words
from store.records import Tool

HITS = 5


class ToolSearch:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._retriever = open_retriever(catalog, RetrieverSettings(name="bm25", k=HITS), encoder="")
        self._titles = [" " + " ".join([*words(tool.title), tool.title.lower()]) for tool in catalog]

    def find(self, query: str) -> list[Tool]:
        """The tool with this id, then those whose names have words that begin so, then by documentation."""
        if not (typed := words(query)):
            return []
        named = [
            tool
            for tool, title in zip(self.catalog, self._titles, strict=True)
            if all(f" {word}" in title for word in typed)
        ]
        ids = [query.strip(), *(tool.id for tool in sorted(named, key=lambda tool: len(tool.title)))]
        ids += self._retriever.search([query])[0].ids
        return [self.catalog[tool] for tool in dict.fromkeys(ids) if tool in self.catalog][:HITS]
