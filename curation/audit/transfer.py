"""People's decisions as CSV or JSON Lines, out of a project and into one."""

from datetime import datetime
from pathlib import Path
from typing import Self, get_args

from pydantic import ConfigDict, Field, NaiveDatetime, ValidationError, model_validator

from curation.audit.access import checked_name
from curation.audit.actions import Label, check_marks
from curation.export.spreadsheet import restore_cell, write_csv
from curation.readers.entries import Row
from curation.readers.files import JSON_SUFFIXES, Unrecognised, read_rows
from curation.settings import first_problem
from store import decisions, judgements, sources
from store.errors import GoldsiftError
from store.project import Project
from store.records import Decision, LeakKind, digest

VALUES = {"label": get_args(Label), "review": ("done", "skipped"), "span": ("cleared", *get_args(LeakKind))}
REQUIRED = ("annotator", "instruction_id", "value")
LARGEST_OFFSET = 2**31 - 1


class Arriving(Decision):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    at: NaiveDatetime = Field(default_factory=datetime.now)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.value and self.value not in VALUES.get(self.kind, [self.value]):
            raise ValueError(f"a {self.kind} must be one of {', '.join(VALUES[self.kind])}")
        if not self.tool_id and (self.kind == "label" or self.field in ("substep", "select")):
            raise ValueError("tool_id is missing")
        if not self.field and self.kind in ("edit", "span", "retry"):
            raise ValueError("field is missing")
        if not 0 <= self.start <= self.end - (self.kind == "span") < LARGEST_OFFSET:
            raise ValueError("start and end mark no span")
        return self


def export_decisions(project: Project, form: str) -> bytes:
    """As "csv" or "jsonl"."""
    log = judgements.log(project)
    return write_csv(log) if form == "csv" else log.write_ndjson().encode()


def import_decisions(project: Project, path: Path) -> tuple[int, int]:
    """Takes all of the file or none of it. Returns how many decisions were new, and how many known."""
    try:
        rows = list(read_rows(path, lambda header: set(REQUIRED) <= set(header.fields)))
    except Unrecognised as error:
        raise GoldsiftError(f"{path} holds no decisions: they need the columns {', '.join(REQUIRED)}.") from error
    arriving = [_decision(row) for row in rows]
    with project.write():
        ids = list({decision.instruction_id for decision in arriving})
        instructions = {instruction.id: instruction for instruction in sources.instructions(project, ids)}
        catalog = {tool.id for tool in sources.tools(project)}
        for row, decision in zip(rows, arriving, strict=True):
            try:
                checked_name(decision.annotator)
                if decision.instruction_id not in instructions:
                    raise GoldsiftError(f"the project has no instruction {decision.instruction_id}.")
                # A row that goldsift wrote may drop a name that a later import has resolved.
                if decision.kind == "label" and (decision.value == "needed" or not decision.key):
                    check_marks(instructions[decision.instruction_id], {decision.tool_id: decision.value}, catalog)
            except GoldsiftError as error:
                raise GoldsiftError(f"{row.where}: {error}") from error
        new = decisions.save(project, _rekeyed(project, arriving))
    return new, len(arriving) - new


def _decision(row: Row) -> Arriving:
    is_table = row.path.suffix.lower() not in JSON_SUFFIXES
    given = {
        name: restore_cell(value) if is_table and isinstance(value, str) else value
        for name, value in row.fields.items()
        if value not in ("", None)
    }
    # Only a row that goldsift wrote may withdraw a decision; in any other, a blank is an oversight.
    blank = {"value": ""} if "key" in given else {}
    try:
        return Arriving.model_validate({"key": "", "kind": "label", **blank, **given})
    except ValidationError as error:
        raise GoldsiftError(f"{row.where}: {first_problem(error)}") from error


def _rekeyed(project: Project, arriving: list[Arriving]) -> list[Arriving]:
    """Rows without a key, and rows that were changed or copied in a spreadsheet, are decisions of their own."""
    known = {row["key"]: _content(Decision(**row)) for row in judgements.log(project).iter_rows(named=True)}
    found = []
    for decision in arriving:
        content = _content(decision)
        is_own = decision.key and known.setdefault(decision.key, content) == content
        found.append(decision if is_own else decision.model_copy(update={"key": digest(decision.key, content)}))
    return found


def _content(decision: Decision) -> str:
    return digest(decision.model_dump(exclude={"key", "at"}))
