"""Imports files into a project: all of them, or nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from curation import readers
from curation.catalog import summary
from curation.importing.batch import Arrival, ImportOptions, gather_instructions, gather_tools, resolved
from curation.importing.names import ToolNames
from curation.importing.report import ImportReport
from curation.importing.splits import assign_split, splits_by_file
from curation.progress import Progress, silent
from curation.readers.entries import InstructionEntry, ToolEntry
from curation.text.duplicates import best_matches, exact_repeats
from curation.text.spelling import wording
from store import cases, imports, sources
from store.errors import GoldsiftError
from store.project import Project
from store.records import SPLIT_RANKS, Instruction, Tool

STEPS = 3


def import_paths(
    folder: Path, paths: Sequence[Path], options: ImportOptions | None = None, progress: Progress = silent
) -> ImportReport:
    """Creates the project if need be, once the files have proved good."""
    options = options or ImportOptions()
    report = ImportReport(sources=[path.resolve().name for path in paths])
    tool_entries: list[ToolEntry] = []
    instruction_entries: list[InstructionEntry] = []
    columns: set[str] = set()
    for path in paths:
        for count, found in enumerate(readers.read(path, options.columns, columns)):
            if count % 5000 == 0:
                progress("Importing", 0, STEPS, f"reading {path.name}" + (f", {count:,} records" if count else ""))
            if isinstance(found, ToolEntry):
                tool_entries.append(found)
            elif isinstance(found, InstructionEntry):
                instruction_entries.append(found)
            else:
                report.left_out[found.what] += 1
    readers.check_columns(options.columns, columns)

    progress("Importing", 1, STEPS, "resolving gold")
    before = Project(folder) if Project.exists(folder) else None
    known, files = (sources.tools(before), imports.instruction_sources(before)) if before else ([], [])
    file_splits = splits_by_file([*files, *(entry.source for entry in instruction_entries)])
    tools = gather_tools(tool_entries, known, options.prefix, report)
    catalog = {tool.id: tool for tool in known} | {key: arrival.record for key, arrival in tools.items()}
    names = ToolNames(catalog.values(), tools, options.prefix)
    instructions = gather_instructions(instruction_entries, names, file_splits, options, report)
    del tool_entries, instruction_entries
    _hold_out(instructions, catalog, options.hold_out)

    progress("Importing", 2, STEPS, "saving, and looking for duplicates")
    project = Project(folder, create=True)
    with project.write():
        new_tools = _changed(project, "tools", tools, options.update, report.tools)
        arrivals = _changed(project, "instructions", instructions, options.update, report.instructions)
        sources.save(project, "tools", [arrival.row() for arrival in new_tools])
        if new_tools:
            _settle_unknown_gold(project, names)
            _find_twins(project)
        _save_instructions(project, arrivals, names, report)
        if arrivals:
            report.overlaps = _find_overlaps(project)
        if new_tools or arrivals:
            imports.save_report(project, vars(report))
    progress("Importing", STEPS, STEPS)
    return report


def _hold_out(
    instructions: Mapping[str, Arrival[Instruction]], catalog: Mapping[str, Tool], services: Sequence[str]
) -> None:
    for service in services:
        held = {tool.id for tool in catalog.values() if tool.service.casefold() == service.strip().casefold()}
        if not held:
            raise GoldsiftError(f"--hold-out: the catalog has no service named {service}.")
        for arrival in instructions.values():
            if held.intersection(arrival.record.gold) and arrival.given_split != "test":
                arrival.given_split = "test"
                arrival.digest += "-held-out"


def _changed(
    project: Project,
    table: sources.Table,
    arrivals: Mapping[str, Arrival[Any]],
    update: bool,
    counts: Counter[str],
) -> list[Arrival[Any]]:
    """The arrivals that the project lacks, in id order: the store reads ranges of ids fastest."""
    digests = sources.digests(project, table)
    changed = []
    for record_id, arrival in sorted(arrivals.items()):
        known = digests.get(record_id)
        if known not in (None, arrival.digest) and not update:
            raise GoldsiftError(
                f"{arrival.where}: the project has a different record under the id {record_id}. "
                "Give --update to replace it, or --prefix TEXT to keep both."
            )
        counts["known" if known == arrival.digest else "updated" if known else "new"] += 1
        if known != arrival.digest:
            changed.append(arrival)
    return changed


def _save_instructions(
    project: Project, arrivals: Sequence[Arrival[Instruction]], names: ToolNames, report: ImportReport
) -> None:
    has_validation = imports.has_given_validation(project) or any(a.given_split == "validation" for a in arrivals)
    for start in range(0, len(arrivals), 20 * cases.CHUNK):
        rows = []
        for arrival in arrivals[start : start + 20 * cases.CHUNK]:
            record = arrival.record
            split = assign_split(record.instruction, arrival.given_split, has_validation)
            rows.append(arrival.row() | {"split": split, "given_split": arrival.given_split})
            report.pairs += len(record.gold)
            report.contested += bool(record.contested)
            for name in record.unknown:
                (report.ambiguous_gold if names.matches(name) else report.unknown_gold)[name] += 1
        sources.save(project, "instructions", rows)


def _settle_unknown_gold(project: Project, names: ToolNames) -> None:
    rows = []
    for row in imports.with_unknown_gold(project):
        before = Instruction.model_validate(row)
        if (after := resolved(before, names)).unknown != before.unknown:
            rows.append(row | after.model_dump())
    sources.save(project, "instructions", rows)


def _find_twins(project: Project) -> None:
    tools = sources.tools(project)
    matches = best_matches([wording(summary(tool)) for tool in tools], range(len(tools)))
    imports.save_likenesses(project, "tool_twins", [tool.id for tool in tools], matches)


def _find_overlaps(project: Project) -> int:
    ids, texts, splits = (column.to_list() for column in imports.texts(project))
    texts = list(map(wording, texts))
    imports.save_likenesses(project, "repeated_instructions", ids, exact_repeats(texts))
    overlaps = best_matches(texts, [SPLIT_RANKS[split] for split in splits])
    imports.save_likenesses(project, "overlaps", ids, overlaps)
    return len(overlaps)
