"""A project's settings, kept in `goldsift.toml`. Keys never go here."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from curation.files import write_atomically
from curation.filters import FILTERS
from curation.filters.scored import LIKELY
from curation.teacher_settings import TeacherSettings
from store.errors import GoldsiftError

FILE = "goldsift.toml"
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class FilterSettings(Section):
    name: str = "scored"
    # `scored` keeps a pair whose probability of being needed is at least this.
    threshold: float = Field(default=LIKELY, ge=0, le=1)

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in FILTERS:
            raise ValueError(f"there is no filter {name}. Choose from {', '.join(FILTERS)}.")
        return name


class RetrieverSettings(Section):
    # A built-in retriever's name, or the folder of a trained one.
    name: str = "bm25"
    # None is the retriever's own threshold: scores of different retrievers do not compare.
    tau: float | None = None
    k: int = Field(default=15, ge=1)


class ExportSettings(Section):
    # How much of each description a Select prompt shows; 0 shows whole documents.
    doc_chars: int = Field(default=200, ge=0)
    reasoning: bool = True
    keep_overlap: bool = False
    formats: list[str] = []


class Settings(Section):
    encoder: str = DEFAULT_ENCODER
    filter: FilterSettings = FilterSettings()
    retriever: RetrieverSettings = RetrieverSettings()
    teacher: TeacherSettings = TeacherSettings()
    export: ExportSettings = ExportSettings()

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / FILE
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
        except ValueError as error:
            raise GoldsiftError(f"{path}: {error}") from error
        return cls._checked(values, str(path))

    def save(self, folder: Path) -> None:
        # Writing would lose the comments in a file that people have edited.
        if not (folder / FILE).exists() or self != self.load(folder):
            write_atomically(folder / FILE, tomli_w.dumps(self.model_dump(exclude_defaults=True)))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with changes such as {"retriever.k": 20}. A value of None changes nothing."""
        values = self.model_dump()
        if changes.get("retriever.name") not in (None, self.retriever.name):
            values["retriever"]["tau"] = None
        for key, value in changes.items():
            section, _, name = key.rpartition(".")
            if value is not None:
                (values[section] if section else values)[name] = value
        return self._checked(values, "Settings")

    @classmethod
    def _checked(cls, values: dict[str, Any], where: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise GoldsiftError(f"{where}: {first_problem(error)}") from error


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, problem['loc']))}: {message}" if problem["loc"] else message
