"""Reads an export. Training and evaluation need nothing else."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from goldsift.catalog import Catalog
from goldsift.curation.retrieval import open_retriever
from goldsift.curation.retrieval.base import Request, Retriever
from goldsift.curation.student.escaping import as_text
from goldsift.errors import GoldsiftError
from goldsift.records import Message, Tool
from goldsift.settings import Settings, first_problem

PathLike = str | os.PathLike[str]

FORMAT = "goldsift-export"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
# A line for each instruction, which `diff` reads.
TRACE = "instructions"
ROW_FILES = [
    "sft/train",
    "sft/validation",
    "grpo/train",
    "grpo/validation",
    "eval/train",
    "eval/validation",
    "eval/test",
]

# The columns that format 1 lacks, as they are for a lone request.
PLAIN_TURN: dict[str, Any] = {
    "no_tool": False,
    "either": [],
    "prerequisites": [],
    "offered": None,
    "context": [],
    "conversation": "",
    "task": "",
    "written_by": "",
}

# Python's `splitlines` also breaks at these three, which JSON leaves as they are.
_LINE_BREAKS = re.compile("\x85|\u2028|\u2029".encode())


def read_jsonl(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with path.open("rb") as lines:
            yield from map(from_json, lines)
    except (OSError, ValueError) as error:
        raise GoldsiftError(f"Cannot read {path}: {error}") from error


def json_line(row: object) -> bytes:
    line = to_json(row)
    return (line if line.isascii() else _LINE_BREAKS.sub(lambda m: b"\\u%04x" % ord(m[0].decode()), line)) + b"\n"


def write_jsonl(path: Path, rows: Iterable[object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(map(json_line, rows))


class _Manifest(BaseModel):
    """The parts of a manifest that its readers rely on."""

    format_version: int
    settings: Settings
    counts: dict[str, int]
    files: dict[str, str]


class ExportFolder:
    """Gives the rows of any format in the shape of the present one."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        try:
            self.manifest: dict[str, Any] = json.loads((self.path / MANIFEST).read_bytes())
            version = int(self.manifest["format_version"]) if self.manifest["format"] == FORMAT else None
        except (OSError, ValueError, KeyError, TypeError):
            version = None
        if version is None:
            raise GoldsiftError(f"{path} is no goldsift export. Make one with `goldsift export`.")
        if version > FORMAT_VERSION:
            raise GoldsiftError(f"{path} was written by a newer goldsift. Upgrade goldsift to use it.")
        try:
            settings = _Manifest.model_validate(self.manifest).settings
        except ValidationError as error:
            raise GoldsiftError(f"{self.path / MANIFEST} is damaged ({first_problem(error)}). Export again.") from error
        self.version = version
        # Format 1 was never masked.
        self.settings = settings.changed({"personal_data": "keep"}) if version == 1 else settings

    def __fspath__(self) -> str:
        return str(self.path)

    def rows(self, name: str) -> Iterator[dict[str, Any]]:
        """The rows of a file such as "sft/train" or "eval/test"."""
        rows = read_jsonl(self.path / f"{name}.jsonl")
        return map(_upgraded, rows) if self.version == 1 and name in ROW_FILES else rows

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(map(Tool.model_validate, self.rows("tools")))

    def retriever(self, name: str | None = None, tau: float | None = None, k: int | None = None) -> Retriever:
        """The retriever that the export was made with, but for what is given."""
        settings = self.settings.changed({"retriever.name": name, "retriever.tau": tau, "retriever.k": k})
        return open_retriever(self.catalog, settings.retriever, settings.encoder, self.path)


def request_of(row: Mapping[str, Any]) -> Request:
    return Request(row["instruction"], [Message(**message) for message in row["context"]], row["offered"])


def _upgraded(row: dict[str, Any]) -> dict[str, Any]:
    """A row of format 1. Its `substep` was left blank, and stands only in its prompt."""
    if row.get("stage") == "select" and not row["substep"]:
        asked = row["prompt"][-1]["content"].removeprefix(f"Request: {as_text(row['instruction'])}\nSubstep: ")
        row["substep"] = asked.rpartition("\nTools:\n")[0]
    if "raw_gold" in row:
        row["raw_either"] = []
    return row | PLAIN_TURN
