"""Turns stored cases into the lines of an export's files. It needs no store, so worker processes can do it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from goldsift.catalog import Catalog
from goldsift.curation.export.folder import TRACE, json_line
from goldsift.curation.export.masking import masked
from goldsift.curation.export.rows import Rows, rows_for
from goldsift.records import Case, digest
from goldsift.settings import Settings

PARTS = ("sft", "grpo", "eval")


class Stored(NamedTuple):
    # As JSON, which costs far less to send to another process.
    case: str
    verdicts: list[dict[str, Any]]
    # Whether its trajectory was made under the present data and settings.
    is_current: bool


class Exported(NamedTuple):
    case: Case
    rows: Rows
    verdicts: list[dict[str, Any]]
    personal_data: Counter[str]
    # A hash of the instruction. It is of the masked one, so that it gives nothing away.
    data: str


@dataclass
class Lines:
    """By the name of their file, with what was held back by reason, and the personal data by kind."""

    files: dict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    held: Counter[str] = field(default_factory=Counter)
    personal_data: Counter[str] = field(default_factory=Counter)


@dataclass
class Exporter:
    catalog: Catalog
    settings: Settings

    def __call__(self, batch: Sequence[Stored]) -> Lines:
        lines = Lines()
        for stored in batch:
            case = Case.model_validate_json(stored.case)
            case, rows, verdicts, personal_data, data = self.exported(case, stored.verdicts, stored.is_current)
            lines.held.update(rows.held)
            lines.personal_data.update(personal_data)
            for part in PARTS:
                if made := getattr(rows, part):
                    lines.files[f"{part}/{case.instruction.split}"] += map(json_line, made)
            if rows.grpo or rows.eval:
                lines.files["verdicts"] += map(json_line, verdicts)
            lines.files[TRACE].append(json_line(_trace(case, rows, data)))
        return lines

    def exported(self, case: Case, verdicts: list[dict[str, Any]], is_current: bool) -> Exported:
        safe, reasons, personal = masked(case, verdicts)
        data = digest(safe.instruction.model_dump_json(), case.duplicate_of)
        if self.settings.personal_data == "keep":
            safe, reasons = case, verdicts
        if personal and self.settings.personal_data == "hold":
            rows = Rows(held=["personal_data"])
        else:
            rows = rows_for(safe, self.catalog, self.settings.export) if is_current else Rows(held=["pending"])
        return Exported(safe, rows, reasons, personal, data)


def _trace(case: Case, rows: Rows, data: str) -> dict[str, Any]:
    """What `diff` tells causes by."""
    revisions = [(d.kind, d.field, d.tool_id, d.start, d.end, d.value) for d in case.revisions]
    overruled = case.no_tool != case.instruction.no_tool
    return {
        "instruction_id": case.instruction.id,
        "split": case.instruction.split,
        "held": rows.held,
        "data": data,
        "decisions": digest(case.labels, case.either_with, case.disputed, revisions, overruled, case.audited_blind),
    }
