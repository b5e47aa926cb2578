"""Makes records of the readers' entries: gives ids, masks secrets, resolves gold and folds repeats."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from curation.importing.names import ToolNames
from curation.importing.report import ImportReport
from curation.importing.secrets import mask_secrets
from curation.readers.entries import MAX_GOLD, InstructionEntry, ToolEntry
from store.errors import GoldsiftError
from store.records import SPLIT_RANKS, Instruction, Plan, Split, Step, Tool, digest

MAX_RECORD_CHARS = 1_000_000

R = TypeVar("R", Tool, Instruction)


@dataclass(frozen=True)
class ImportOptions:
    split: Split | None = None
    prefix: str = ""
    update: bool = False
    # goldsift's field names, each with the file's own name for it.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Instructions with gold in one of these services become test instructions.
    hold_out: tuple[str, ...] = ()


@dataclass(slots=True)
class Arrival(Generic[R]):
    record: R
    where: str
    source: str
    # Of the record as it was given, so that a growing catalog does not make a repeat look like a change.
    digest: str
    given_split: Split | None = None

    def row(self) -> dict[str, Any]:
        return {**self.record.model_dump(), "source": self.source, "digest": self.digest}


def gather_tools(
    entries: Iterable[ToolEntry], catalog: list[Tool], prefix: str, report: ImportReport
) -> dict[str, Arrival[Tool]]:
    arrivals: dict[str, Arrival[Tool]] = {}
    names = None
    for entry in sorted(entries, key=lambda entry: entry.listing == "fallback"):
        counted = ImportReport()
        fields = _cleaned(entry.model_dump(include=Tool.model_fields.keys() - {"id"}), entry.where, counted)
        tool_id = entry.id or "::".join(part for part in (fields["service"], fields["name"]) if part)
        tool = Tool(id=prefix + tool_id, **fields)
        if entry.listing == "fallback":
            names = names or ToolNames([*([] if prefix else catalog), *(a.record for a in arrivals.values())])
            if tool.id in arrivals or names.matches(f"mcp__{tool.service}__{tool.name}" if tool.service else tool.name):
                continue
        if not (first := arrivals.get(tool.id)):
            arrivals[tool.id] = Arrival(tool, entry.where, entry.source, digest(tool.model_dump()))
            report.masked_secrets += counted.masked_secrets
        elif first.record == tool or entry.listing == "repeated":
            report.tools["repeated" if first.record == tool else "variant"] += 1
        else:
            raise _clash("tool", tool.id, entry.where, first.where)
    return arrivals


def gather_instructions(
    entries: Iterable[InstructionEntry],
    names: ToolNames,
    file_splits: Mapping[str, Split],
    options: ImportOptions,
    report: ImportReport,
) -> dict[str, Arrival[Instruction]]:
    arrivals: dict[str, Arrival[Instruction]] = {}
    for entry in entries:
        arrival = _instruction(entry, names, options, report)
        # No part of the digest, since it depends on which other files are known.
        arrival.given_split = arrival.given_split or file_splits.get(entry.source)
        record = arrival.record
        if not (first := arrivals.get(record.id)):
            arrivals[record.id] = arrival
        elif entry.id and first.digest != arrival.digest:
            raise _clash("instruction", record.id, entry.where, first.where)
        else:
            report.instructions["repeated"] += 1
            _fold(first, arrival)
    return arrivals


def resolved(instruction: Instruction, names: ToolNames) -> Instruction:
    """The instruction, with ids for those of its unknown gold entries that the catalog explains."""
    ids = {reference: found for reference in instruction.unknown if (found := names.resolve(reference))}

    def renamed(references: list[str]) -> list[str]:
        return list(dict.fromkeys(ids.get(reference, reference) for reference in references))

    changes: dict[str, Any] = {
        "gold": renamed(instruction.gold),
        "contested": renamed(instruction.contested),
        "unknown": [reference for reference in instruction.unknown if reference not in ids],
    }
    if plan := instruction.plan:
        steps = [Step(text=s.text, tool=ids.get(s.tool) or names.resolve(s.tool) or s.tool) for s in plan.substeps]
        changes["plan"] = plan.model_copy(update={"substeps": steps})
    return instruction.model_copy(update=changes)


def _instruction(
    entry: InstructionEntry, names: ToolNames, options: ImportOptions, report: ImportReport
) -> Arrival[Instruction]:
    clean = partial(_cleaned, where=entry.where, report=report)
    given = names.split_cell(entry.gold) if isinstance(entry.gold, str) else filter(None, entry.gold)
    references = list(dict.fromkeys(name if names.matches(name) else clean(name) for name in given))
    if len(references) > MAX_GOLD:
        raise GoldsiftError(f"{entry.where}: {len(references):,} gold tools; the limit is {MAX_GOLD}.")
    text, plan = clean(entry.instruction), entry.plan and clean(entry.plan.model_dump())
    record = Instruction(
        id=options.prefix + (entry.id or digest(text)),
        instruction=text,
        gold=references,
        unknown=references,
        plan=Plan.model_validate(plan) if plan else None,
    )
    record = resolved(record, names)
    if stray := [step.tool for step in (record.plan or Plan()).substeps if step.tool not in record.gold]:
        raise GoldsiftError(f"{entry.where}: a substep uses {stray[0]}, which is not among the gold tools.")
    split = options.split or entry.split
    return Arrival(record, entry.where, entry.source, digest(record.id, text, sorted(references), split, plan), split)


def _fold(first: Arrival[Instruction], repeat: Arrival[Instruction]) -> None:
    """One text, given twice without an id. Gold that only some repeats list waits for a person."""
    first.given_split = max(first.given_split, repeat.given_split, key=lambda split: SPLIT_RANKS.get(split or "", -1))
    if first.digest == repeat.digest:
        return
    a, b = first.record, repeat.record
    if a.plan and b.plan and a.plan != b.plan:
        raise GoldsiftError(f"{repeat.where}: this instruction has another plan at {first.where}. Give each an id.")
    gold = list(dict.fromkeys(a.gold + b.gold))
    first.record = a.model_copy(
        update={
            "gold": gold,
            "unknown": list(dict.fromkeys(a.unknown + b.unknown)),
            "contested": [tool for tool in gold if tool in a.contested or (tool in a.gold) != (tool in b.gold)],
            "plan": a.plan or b.plan,
        }
    )
    first.digest = digest(sorted([first.digest, repeat.digest]))


def _cleaned(value: Any, where: str, report: ImportReport) -> Any:
    """Every text in the value with one spelling of accents and line ends, and with its secrets masked."""
    if isinstance(value, dict):
        return {key: _cleaned(item, where, report) for key, item in value.items()}
    if isinstance(value, list):
        if len(str(value)) > MAX_RECORD_CHARS:
            raise _too_large(where)
        return [_cleaned(item, where, report) for item in value]
    if len(value) > MAX_RECORD_CHARS:
        raise _too_large(where)
    text, masked = mask_secrets(unicodedata.normalize("NFC", value).replace("\r\n", "\n"))
    report.masked_secrets += masked
    return text


def _too_large(where: str) -> GoldsiftError:
    return GoldsiftError(f"{where}: a field is longer than the limit of {MAX_RECORD_CHARS:,} characters.")


def _clash(kind: str, record_id: str, where: str, first: str) -> GoldsiftError:
    return GoldsiftError(
        f"{where}: the id {record_id} already stands for another {kind} at {first}. "
        "If these are two data sets, import them one at a time, with --prefix."
    )
