"""Reads an export. Training and evaluation need nothing else."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from curation.catalog import Catalog
from curation.retrieval import open_retriever
from curation.retrieval.base import Retriever
from curation.settings import Settings
from store.errors import GoldsiftError
from store.records import Tool

FORMAT = "goldsift-export"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class ExportFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.manifest: dict[str, Any] = json.loads((path / MANIFEST).read_bytes())
            version = self.manifest["format_version"] if self.manifest["format"] == FORMAT else None
        except (OSError, ValueError, KeyError, TypeError):
            version = None
        if version is None:
            raise GoldsiftError(f"{path} is no goldsift export. Make one with `goldsift export`.")
        if version > FORMAT_VERSION:
            raise GoldsiftError(f"{path} was written by a newer goldsift. Upgrade goldsift to use it.")
        self.settings = Settings.model_validate(self.manifest["settings"])

    def rows(self, name: str) -> Iterator[dict[str, Any]]:
        """The rows of a file such as "sft/train" or "eval/test"."""
        path = self.path / f"{name}.jsonl"
        try:
            with path.open("rb") as lines:
                yield from map(json.loads, lines)
        except (OSError, ValueError) as error:
            raise GoldsiftError(f"Cannot read {path}: {error}") from error

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(map(Tool.model_validate, self.rows("tools")))

    def retriever(self, name: str | None = None, tau: float | None = None, k: int | None = None) -> Retriever:
        """The retriever that the export was made with, but for what is given."""
        settings = self.settings.changed({"retriever.name": name, "retriever.tau": tau, "retriever.k": k})
        return open_retriever(self.catalog, settings.retriever, settings.encoder)
